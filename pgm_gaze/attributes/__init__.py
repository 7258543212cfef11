"""Visual attribute classifiers, trained on labelled images and the viewers' gaze."""
