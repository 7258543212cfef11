// Text screens and their buttons. Text is only assigned to textContent, so it is never parsed.

const STALL_TIMEOUT_MS = 5000;

export const getElement = (id) => document.getElementById(id);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// An image is shown only while the viewer is known to be present. A button click confirms that,
// and any event after which the viewer may be absent revokes it.
export const presence = { isConfirmed: false };
const revokePresence = () => (presence.isConfirmed = false);
addEventListener("blur", revokePresence);
document.addEventListener("visibilitychange", () => document.hidden && revokePresence());

function createElement(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text, dir: "auto" });
}

// The "blank" screen is shown during requests, which a suspended server neither answers nor fails.
let stallTimer;

export function showScreen(name, heading = "", ...paragraphs) {
  clearTimeout(stallTimer);
  if (name === "blank") stallTimer = setTimeout(showWaitingScreen, STALL_TIMEOUT_MS, "It does not respond.");
  document.body.dataset.screen = name;
  const elements = paragraphs.filter(Boolean).map((text) => createElement("p", text));
  getElement("message").replaceChildren(createElement("h1", heading), ...elements);
}

export function showWaitingScreen(cause) {
  revokePresence(); // the viewer may leave to fetch the researcher
  showScreen("waiting", "Waiting for the study's server", cause, "Nothing is lost.");
}

// Adds buttons to the current screen, and resolves to the index of the one that is clicked.
// Browsers grant full screen only during such a user gesture.
export function waitForButton(...labels) {
  const row = getElement("message").appendChild(document.createElement("div"));
  return new Promise((resolve) => {
    labels.forEach((label, index) => {
      row.appendChild(createElement("button", label)).onclick = async () => {
        showScreen("blank");
        await document.documentElement.requestFullscreen?.().catch(() => {});
        presence.isConfirmed = true;
        resolve(index);
      };
    });
  });
}
