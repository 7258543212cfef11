// Requests to the study's server, which are retried while it is unavailable.

import { showWaitingScreen, sleep } from "./screens.js";

const RETRY_INTERVAL_MS = 1000;
const CLOCK_ROUND_TRIPS = 4;

// Resolves to the successful response. Throws the server's message for a client error.
// Without `retry`, resolves to null if the server is unavailable.
export async function request(path, body, { retry = true } = {}) {
  const headers = { "Content-Type": "application/json" };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
  for (;;) {
    const response = await fetch(path, options).catch(() => null);
    if (response?.ok) return response;
    const { error } = (await response?.json().catch(() => null)) ?? {};
    if (error && (response.status < 500 || !retry)) throw new Error(error);
    if (!retry) return null;
    showWaitingScreen(error ?? "Ask the researcher to start it again.");
    await sleep(RETRY_INTERVAL_MS);
  }
}

export async function requestJson(path, body) {
  for (;;) {
    const response = await request(path, body);
    const content = await response.json().catch(() => null); // the server may exit mid-response
    if (content) return content;
    await sleep(RETRY_INTERVAL_MS);
  }
}

// Returns the server's clock minus the page's, from the shortest round trip.
export async function measureClockOffset() {
  let best = { roundTripMs: Infinity };
  for (let round = 0; round < CLOCK_ROUND_TRIPS; round++) {
    const sentMs = performance.now();
    const { ms } = await requestJson("/clock");
    const roundTripMs = performance.now() - sentMs;
    if (roundTripMs < best.roundTripMs) best = { roundTripMs, offset: ms - sentMs - roundTripMs / 2 };
  }
  return best.offset;
}

// Resolves to "saved", "repeat" or "stale". The report stays in sessionStorage until the server
// has replied, so that a reload cannot lose it.
export function submitReport(path, report) {
  sessionStorage.unsaved = JSON.stringify({ path, report });
  return submitPendingReport();
}

export async function submitPendingReport() {
  if (!sessionStorage.unsaved) return null;
  const { path, report } = JSON.parse(sessionStorage.unsaved);
  try {
    return (await requestJson(path, report)).outcome;
  } finally {
    sessionStorage.removeItem("unsaved");
  }
}
