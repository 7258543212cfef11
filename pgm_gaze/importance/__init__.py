"""Object importance: CRFs with one binary variable for each object in a scene."""
