// The page's entry point, which signs the user in and keeps the page current.
//
// A session runs two loops until the user signs out. `follow` reads /events and collects the ids of changed minions.
// `showChanges` reloads the parts of the page that those affect, at a fixed interval.

import { address, hrefOf } from "./address.js";
import { changes, token } from "./api.js";
import { byId, withCode } from "./dom.js";
import { loadMinions, markChosenMinion } from "./minions.js";
import { forgetPillar, loadPillar } from "./pillar.js";
import { forgetQuery, loadQuery } from "./query.js";
import { forgetRollout, loadRollout } from "./rollout.js";
import { loadStatus, noteChange } from "./status.js";

/** One edit can change every minion, so changes are collected and shown at this interval. */
const TICK_MILLISECONDS = 500;
/** The status is also polled, because a remote can fail, or be verified, without any pillar changing. */
const TICKS_BETWEEN_STATUSES = 10;
const RETRY_MILLISECONDS = 2000;

const main = document.querySelector("main");
const changed = new Set();
let session = new AbortController();
let shown = address();

/** What loads each view. */
const LOADERS = { pillar: [loadMinions, loadPillar], rollout: [loadRollout], query: [loadQuery] };

/** @param {number} milliseconds @returns {Promise<void>} */
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** @param {"good" | "bad"} state @param {string} text */
function showConnectionState(state, text) {
  Object.assign(byId("link"), { className: `badge ${state}`, textContent: text });
}

/** Shows the view that the address names, with its fields filled in from there. It loads nothing. */
function showView() {
  shown = address();
  for (const part of main.querySelectorAll("[data-view]")) part.hidden = part.dataset.view !== shown.view;
  for (const field of main.querySelectorAll("input")) field.value = shown[field.name] ?? "";
  for (const link of document.querySelectorAll("nav a")) {
    link.href = hrefOf({ view: link.dataset.view, target: shown.target });
    link.ariaCurrent = link.dataset.view === shown.view ? "page" : null;
  }
}

/** @returns {Promise<unknown>} */
const loadView = () => Promise.all(LOADERS[shown.view].map((load) => load()));

/**
 * Follows /events, and reconnects when the stream ends. It has no history, so each connection reloads everything.
 * @param {AbortSignal} signal
 */
async function follow(signal) {
  while (!signal.aborted) {
    let liveSince = Infinity;
    try {
      let isFirstBatch = true;
      for await (const ids of changes(signal)) {
        for (const id of ids) changed.add(id);
        if (!isFirstBatch) continue;
        isFirstBatch = false;
        await Promise.all([loadStatus(), loadView()]);
        signal.throwIfAborted();
        main.hidden = false;
        byId("views").hidden = false;
        byId("sign-in").hidden = true;
        byId("sign-out").hidden = !token.get();
        showConnectionState("good", "live");
        liveSince = performance.now();
      }
    } catch (problem) {
      if (problem.status === 403) signOut(problem.message);
    }
    // Some load balancers end every stream after a fixed time. That is no outage unless the next one fails.
    if (performance.now() - liveSince > RETRY_MILLISECONDS) continue;
    if (!signal.aborted) showConnectionState("bad", "no connection; this may be out of date");
    await pause(RETRY_MILLISECONDS);
  }
}

/** @param {AbortSignal} signal */
async function showChanges(signal) {
  for (let tick = 1; !signal.aborted; tick++) {
    const ids = [...changed];
    changed.clear();
    if (ids.length) noteChange(ids);
    const isStatusDue = tick % TICKS_BETWEEN_STATUSES === 0 && !document.hidden;
    const loads = [];
    if (ids.includes(shown.id)) loads.push(loadPillar());
    if (ids.length && shown.view === "pillar") loads.push(loadMinions());
    if (ids.length && shown.view === "query") loads.push(loadQuery());
    // No event tells that a minion has taken its pillar, so this view is polled.
    if (shown.view === "rollout" && !main.hidden && !document.hidden) loads.push(loadRollout());
    if (ids.length || isStatusDue) loads.push(loadStatus());
    await Promise.allSettled(loads);
    await pause(TICK_MILLISECONDS);
  }
}

function startSession() {
  session.abort();
  session = new AbortController();
  follow(session.signal);
  showChanges(session.signal);
}

function forgetViews() {
  forgetPillar();
  forgetRollout();
  forgetQuery();
}

/** @param {string} why */
function signOut(why) {
  if (session.signal.aborted) return;
  session.abort();
  byId("sign-in-problem").replaceChildren(...withCode(token.get() ? why : ""));
  token.set(null);
  forgetViews();
  for (const id of ["counts", "link", "minions", "sources", "failing", "warnings", "changes"]) {
    byId(id).replaceChildren();
  }
  main.hidden = true;
  byId("views").hidden = true;
  byId("sign-in").hidden = false;
  byId("sign-out").hidden = true;
  byId("token").focus();
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  // A token is printable ASCII. Other characters could make `fetch` throw, so they are replaced, and the server then
  // refuses the token.
  token.set(byId("token").value.trim().replace(/[^!-~]/g, "?"));
  byId("token").value = "";
  byId("token").blur();
  startSession();
};
byId("sign-out").onclick = () => signOut("");
addEventListener("refused", (event) => signOut(event.detail));
addEventListener("hashchange", async () => {
  const before = shown;
  showView();
  if (session.signal.aborted) return;
  if (shown.view !== before.view) forgetViews();
  markChosenMinion();
  await loadView();
  // The pillar can be shown before the list of minions has loaded, so the user may already be working in it.
  if (byId("pillar").contains(document.activeElement)) return;
  if (shown.id && shown.id !== before.id) byId("pillar-title").focus();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  const field = main.querySelector(`[data-view="${shown.view}"] input`);
  field.select();
  field.focus();
});
showView();
startSession();
