// The answer keys.

export function describeKeys({ yes_key, no_key }) {
  return `Press ${formatKey(yes_key)} for yes, or ${formatKey(no_key)} for no.`;
}

// Upper case only where it names the same key: that of "ß" is "SS".
function formatKey(key) {
  const upperCase = key.toUpperCase();
  return key.length === 1 && upperCase.toLowerCase() === key ? upperCase : key;
}

// Returns 1 for yes, 0 for no, and null for any other keydown event.
export function parseAnswer(event, { yes_key, no_key }) {
  // Windows reports AltGr, which types characters, as Ctrl+Alt.
  const hasModifier = (event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph");
  if (hasModifier || event.metaKey || event.repeat) return null;
  const keys = [no_key, yes_key].map((key) => key.toLowerCase());
  const candidates = [event.key];
  // A non-Latin layout types no Y, so there the physical key counts too.
  if (/^(?!\p{Script=Latin})\p{L}$/u.test(event.key)) candidates.push(event.code.replace("Key", ""));
  return candidates.map((key) => keys.indexOf(key.toLowerCase())).find((index) => index >= 0) ?? null;
}
