// The screens of a study with an eye tracker: calibration and full screen.

import { showScreen, sleep, waitForButton } from "./screens.js";
import { request } from "./server.js";

const ASPECT_RATIO_TOLERANCE = 0.01;
const ORIGIN_TOLERANCE_PX = 100; // window borders, and a camera notch
const FULL_SCREEN_TRANSITION_MS = 500;

export async function runCalibration(viewerPath, notice) {
  showScreen("calibration", "Calibrating the eye tracker", notice, "Follow the dot with your eyes.");
  await waitForButton("Calibrate");
  for (;;) {
    showScreen("calibrating", "Follow the dot with your eyes.");
    // A retry after a restart would calibrate whoever is at the screen then.
    const response = await request(`${viewerPath}/calibration`, {}, { retry: false });
    if (!response) return;
    const { passed, error_px, valid_points, points } = await response.json();
    const quality = `${valid_points} of ${points} points, and ${Math.round(error_px)} pixels of error.`;
    if (passed) {
      showScreen("calibrated", "The calibration is good", quality);
      if ((await waitForButton("Continue", "Calibrate again")) === 0) return;
    } else {
      showScreen("miscalibrated", "The calibration is not good enough", quality);
      await waitForButton("Calibrate again");
    }
  }
}

// The tracker reports fractions of its screen, so the page must cover exactly that screen.
// Only the aspect ratio is compared, because zoom and display scaling change the page's pixels.
export function coversTrackedScreen({ screen: [width, height] }) {
  const aspectRatioError = Math.abs(innerWidth / innerHeight / (width / height) - 1);
  return document.fullscreenElement !== null && aspectRatioError < ASPECT_RATIO_TOLERANCE;
}

// Compares directions from the primary monitor. The result is wrong if the tracker runs on another
// computer, so the researcher can overrule it for the window's current position.
let acceptedPosition = null;

function isOnTrackedMonitor({ screen_origin: origin }) {
  const getDirection = (offset) => (Math.abs(offset) < ORIGIN_TOLERANCE_PX ? 0 : Math.sign(offset));
  const position = [screenX, screenY];
  return `${position}` === acceptedPosition || `${position.map(getDirection)}` === `${origin.map(getDirection)}`;
}

export async function waitForFullScreen(step) {
  const [width, height] = step.screen;
  const requirement = `This page must fill the screen that the tracker follows, of ${width} by ${height} pixels.`;
  const advice = "If that is another screen, press Esc and move this window there.";
  while (!coversTrackedScreen(step) || !isOnTrackedMonitor(step)) {
    if (coversTrackedScreen(step)) {
      showScreen("monitor", "Is this the tracker's screen?", requirement, advice);
      if (await waitForButton("I have moved it", "This is that screen")) acceptedPosition = `${[screenX, screenY]}`;
    } else {
      showScreen("fullscreen", "Full screen is needed", requirement, document.fullscreenElement && advice);
      await waitForButton("Continue");
    }
    await sleep(FULL_SCREEN_TRANSITION_MS);
  }
}
