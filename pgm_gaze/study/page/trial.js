// One question, one timed image and one answer.

import { describeKeys, parseAnswer } from "./keys.js";
import { getElement, presence, showScreen, sleep } from "./screens.js";
import { measureClockOffset, request } from "./server.js";
import { coversTrackedScreen } from "./tracker.js";

const HALF_FRAME_MS = 8;
const SCREENING_PROMPTS = {
  mouse: "Rest the mouse inside the red frame.",
  gazepoint: "Look inside the red frame.",
};

// A stationary pointer fires no pointermove, so its last position is tracked on every screen.
// pointerover reports it again when the layout changes below it, as on entering full screen.
const POINTER_EVENTS = ["pointermove", "pointerdown", "pointerover"];
let pointerPosition = null;
for (const type of POINTER_EVENTS) {
  addEventListener(type, ({ clientX, clientY }) => (pointerPosition = [clientX, clientY]));
}

const waitForFrame = () => new Promise(requestAnimationFrame);

// Resolves to the step's report, or to null if the step was cancelled before its image appeared.
export async function runTrial(step, stepPath) {
  const { settings } = step;
  const canShowImage = () => presence.isConfirmed && (!step.screen || coversTrackedScreen(step));
  await loadImages(stepPath, settings);
  const clockOffset = await measureClockOffset();
  if (!canShowImage()) return null;

  Object.assign(getElement("progress"), { value: step.progress, hidden: false });
  if (step.kind === "screening") showScreen("question", SCREENING_PROMPTS[settings.source]);
  else showScreen("question", step.question, describeKeys(settings));
  await sleep(1000 * settings.question_seconds);
  await waitForFrame();
  getElement("progress").hidden = true;
  if (!canShowImage()) return null;

  const listeners = new AbortController();
  const report = await presentImage(step, listeners);
  listeners.abort();
  showScreen("blank");
  return { ...report, onset: report.onset + clockOffset };
}

// Called in a frame's callback, whose changes are displayed from the next frame.
async function presentImage(step, listeners) {
  const { settings } = step;
  const stage = getElement("stage");
  showScreen("image");
  const box = layOutStage(step);
  const report = {
    window: [innerWidth, innerHeight],
    box: [box.left, box.top, box.width, box.height],
    pixel_ratio: devicePixelRatio,
    pointer: [],
    answer: null,
    response_ms: null,
    interrupted: false,
    onset: await waitForFrame(),
  };

  const answered = Promise.withResolvers();
  const recordAnswer = (event) => {
    const answer = parseAnswer(event, settings);
    if (answer === null) return;
    event.preventDefault(); // an arrow key would scroll, and "/" would open Firefox's search
    Object.assign(report, { answer, response_ms: Math.round(event.timeStamp - report.onset) });
    answered.resolve();
  };
  addEventListener("keydown", recordAnswer, listeners);
  if (settings.source === "mouse") recordPointer(step, report, listeners);

  do {
    const isResized = innerWidth !== report.window[0] || innerHeight !== report.window[1];
    report.interrupted ||= isResized || Boolean(step.screen && !document.fullscreenElement);
  } while ((await waitForFrame()) - report.onset < 1000 * step.seconds - 3 * HALF_FRAME_MS);
  stage.hidden = true;
  // After a reload and keyboard input only, the pointer may be inside the mark without our knowing.
  const isPointerUnknown = settings.source === "mouse" && step.mark && !pointerPosition;
  report.interrupted ||= !presence.isConfirmed || Boolean(isPointerUnknown);
  if (report.interrupted) presence.isConfirmed = false;
  report.shown_ms = (await waitForFrame()) - report.onset;

  if (step.kind !== "screening" && report.answer === null) {
    const showQuestion = () => {
      const hint = !document.hasFocus() && "Click this page first, so that it receives your keys.";
      showScreen("answer", step.question, describeKeys(settings), hint);
    };
    for (const type of ["blur", "focus"]) addEventListener(type, showQuestion, listeners);
    showQuestion();
    await answered.promise;
  }
  return report;
}

// A stationary pointer counts on an image with a mark. On any other image its position is left
// over from the previous trial, and would bias the recorded gaze.
function recordPointer({ mark }, report, listeners) {
  const addSample = ({ timeStamp }) => {
    if (getElement("stage").hidden) return;
    const [x, y] = pointerPosition;
    report.pointer.push([timeStamp - report.onset, x, y]);
    moveSpotlight(x - report.box[0], y - report.box[1]);
  };
  for (const type of mark ? POINTER_EVENTS : ["pointermove"]) addEventListener(type, addSample, listeners);
  if (mark && pointerPosition) addSample({ timeStamp: report.onset });
}

// The images are decoded in advance, so that displaying them takes one frame.
async function loadImages(stepPath, { source }) {
  getElement("blurred").hidden = source !== "mouse";
  const loadImage = async (version) => {
    const src = `${stepPath}/${version}`;
    const decode = () => Object.assign(getElement(version), { src }).decode();
    // An <img> does not report why it failed. `request` waits for the server, or throws its message.
    await decode().catch(() => request(src).then(decode));
  };
  await Promise.all((source === "mouse" ? ["sharp", "blurred"] : ["sharp"]).map(loadImage));
}

function layOutStage({ settings, mark }) {
  const { naturalWidth: width, naturalHeight: height } = getElement("sharp");
  const scale = settings.image_size * Math.min(innerWidth / width, innerHeight / height);
  const stage = getElement("stage");
  Object.assign(stage.style, { width: `${scale * width}px`, height: `${scale * height}px` });
  stage.style.setProperty("--radius", `${settings.spotlight * scale * Math.max(width, height)}px`);
  moveSpotlight(-1e5, -1e5); // off the image, until the first pointer sample
  getElement("mark").hidden = !mark;
  mark?.forEach((fraction, index) => {
    getElement("mark").style[["left", "top", "width", "height"][index]] = `${100 * fraction}%`;
  });
  stage.hidden = false;
  return stage.getBoundingClientRect();
}

function moveSpotlight(x, y) {
  getElement("stage").style.setProperty("--x", `${x}px`);
  getElement("stage").style.setProperty("--y", `${y}px`);
}
