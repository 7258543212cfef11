// The sequence of screens. The server determines the next step, so a reload resumes the session.

import { describeKeys } from "./keys.js";
import { getElement, presence, showScreen, sleep, waitForButton } from "./screens.js";
import { requestJson, submitPendingReport, submitReport } from "./server.js";
import { runCalibration, waitForFullScreen } from "./tracker.js";
import { runTrial } from "./trial.js";

const SOURCE_INSTRUCTIONS = {
  mouse:
    "The image is blurred, and sharp only under the mouse. To look at a place, or inside a red frame, rest the mouse there.",
  gazepoint: "An eye tracker follows your gaze. Sit comfortably, and keep your head still.",
};
const OUTCOME_NOTICES = {
  repeat: "The last image could not be recorded, so it will be shown again.",
  stale: "Your last answer here was not saved: that image was already completed in another tab.",
};

const describeControls = (settings) => [SOURCE_INSTRUCTIONS[settings.source], describeKeys(settings)];

// Resolves to the token of a new or resumed session, or to undefined without consent.
async function runWelcome() {
  const { heading, paragraphs, settings, unfinished } = await requestJson("/welcome");
  // A resumed viewer keeps the controls of their session, and must not read other ones here.
  const controls = describeControls(settings);
  const areShared = unfinished.every((session) => `${describeControls(session.settings)}` === `${controls}`);
  showScreen("welcome", heading, ...paragraphs, ...(areShared ? controls : ["The next page shows your keys."]));
  const resumeLabels = unfinished.map(({ viewer }) => `Resume ${viewer}`);
  const choice = await waitForButton("I agree, and begin", "I do not agree", ...resumeLabels);
  if (choice === 1) return endSession("declined", "Thank you", "Nothing was recorded.");
  return choice ? unfinished[choice - 2].token : (await requestJson("/viewers", {})).token;
}

async function endSession(...screen) {
  sessionStorage.removeItem("token");
  showScreen(...screen);
  await waitForButton("Back to the start");
}

async function runBreak(seconds) {
  const endMs = performance.now() + 1000 * seconds;
  for (let remaining = seconds; remaining > 0; remaining = (endMs - performance.now()) / 1000) {
    const rounded = Math.ceil(remaining);
    showScreen("break", "Take a break", `${Math.floor(rounded / 60)}:${String(rounded % 60).padStart(2, "0")}`);
    await sleep(1000 * (remaining % 1 || 1));
  }
  showScreen("rested", "The break is over");
  await waitForButton("Continue");
}

// `outcome` is that of the last report, of which the next screen notifies the viewer.
async function runSession(viewerPath, outcome) {
  let previousKind = null;
  for (;;) {
    const step = await requestJson(viewerPath);
    const stepPath = `${viewerPath}/${step.number}`;
    const viewerLine = `Your number is ${step.viewer}.`;
    const notice = OUTCOME_NOTICES[outcome];
    outcome = null;
    document.body.dataset.source = step.settings.source;
    if (step.kind === "finished") return endSession("finished", "That was all. Thank you!", notice, viewerLine);
    if (step.kind === "screened out") {
      const cause = "We could not follow where you look.";
      return endSession("screened-out", "The study ends here. Thank you!", notice, cause, viewerLine);
    }
    // The calibration screen waits for a click itself.
    if (!previousKind || (step.kind !== "calibration" && (notice || !presence.isConfirmed))) {
      showScreen("ready", "Ready?", notice, viewerLine, ...describeControls(step.settings));
      if (await waitForButton("Continue", `I am not ${step.viewer}`)) return sessionStorage.removeItem("token");
      previousKind ??= "ready";
      continue; // the session may have changed while the page was waiting
    }
    if (step.kind === "calibration") {
      await runCalibration(viewerPath, notice);
    } else if (step.kind === "break") {
      await runBreak(step.seconds);
      await submitReport(stepPath, {});
    } else {
      if (previousKind === "screening" && step.kind === "trial") {
        showScreen("ready", "Now the questions begin", describeKeys(step.settings));
        await waitForButton("Continue");
      }
      if (step.screen) await waitForFullScreen(step);
      previousKind = step.kind;
      const report = await runTrial(step, stepPath);
      if (report) outcome = await submitReport(stepPath, report);
    }
  }
}

for (;;) {
  try {
    const outcome = await submitPendingReport();
    const token = sessionStorage.token ?? (await runWelcome());
    if (token) await runSession(`/viewers/${(sessionStorage.token = token)}`, outcome);
  } catch (error) {
    getElement("stage").hidden = getElement("progress").hidden = true;
    showScreen("error", "Please call the researcher", error.message);
    if (await waitForButton("Try again", "Back to the start")) sessionStorage.removeItem("token");
  }
}
