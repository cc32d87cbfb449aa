// The rollout view, which shows how many minions hold their current pillar, and names those that do not.

import { address, goTo } from "./address.js";
import { getJson } from "./api.js";
import { byId, count, element, failureLines, minionLink, problemElement, show, someMinions } from "./dom.js";

/** How many minions of each state are listed. */
const LIMIT = 100;
const STYLES = { current: "good", behind: "late", failing: "bad", unseen: "note" };
/** Numbers the loads, so that a slow response cannot replace that of a later request. */
let latestLoad = 0;

/** @typedef {{id: string, state: string, since: string?, last_seen: string?, failure: object?}} Minion */

export async function loadRollout() {
  const thisLoad = ++latestLoad;
  const query = { target: address().target, limit: LIMIT };
  const parts = await getJson("rollout", query).then(describe, (problem) => [problemElement(problem)]);
  if (thisLoad === latestLoad) show(byId("rollout"), parts);
}

export function forgetRollout() {
  latestLoad++;
  byId("rollout").replaceChildren();
}

/** @param {{complete: boolean, counts: Record<string, number>, minions: Minion[]}} rollout @returns {HTMLElement[]} */
function describe({ complete, counts, minions }) {
  const byState = Map.groupBy(minions, ({ state }) => state);
  /** @type {(state: string, title: string, content: (listed: Minion[]) => HTMLElement) => HTMLElement[]} */
  const section = (state, title, content) =>
    counts[state] ? [element("section", element("h3", title), content(byState.get(state)))] : [];
  /** @type {(state: string) => (listed: Minion[]) => HTMLElement} */
  const names = (state) => (listed) => element("p", ...someMinions(idsOf(listed), counts[state], 20));
  return [
    progress(complete, counts),
    ...section("failing", "Failing", (listed) => failures(listed, counts.failing)),
    ...section("behind", "Behind", (listed) => table(listed, counts.behind)),
    ...section("unseen", "Unseen, and so not waited for", names("unseen")),
    ...section("current", "Current", names("current")),
  ];
}

/** @param {boolean} isComplete @param {Record<string, number>} counts @returns {HTMLElement} */
function progress(isComplete, counts) {
  const seen = counts.current + counts.behind + counts.failing;
  const headline = seen
    ? `${counts.current.toLocaleString("en")} of ${count(seen, "minion")} with the current pillar`
    : "No minion has asked for its pillar";
  const badge = seen && element(`span.badge.${isComplete ? "good" : "late"}`, isComplete ? "complete" : "waiting");
  const states = Object.entries(STYLES);
  const parts = states
    .filter(([state]) => counts[state])
    .map(([state, style]) => {
      const part = element(`span.${style}`);
      part.style.flexGrow = counts[state];
      return part;
    });
  const legend = states.map(([state, style]) =>
    element(`li.${style}`, `${counts[state].toLocaleString("en")} ${state}`),
  );
  return element(
    "div.progress",
    element("div.row", element("strong", headline), badge),
    element("div.bar", ...parts),
    element("ul.legend", ...legend),
  );
}

/** @param {Minion[]} minions @param {number} total @returns {HTMLElement} */
function failures(minions, total) {
  const byCause = Map.groupBy(minions, ({ failure }) => JSON.stringify(failure));
  const items = [...byCause.values()].map((all) => {
    const first = all.flatMap(({ since }) => since ?? []).sort()[0];
    const affected = element("p.note", ...someMinions(idsOf(all), all.length, 10), first && `, since ${time(first)}`);
    return element("li", ...failureLines(all[0].failure), affected);
  });
  return element("div", element("ul.entries", ...items), rest(minions, total));
}

/** @param {Minion[]} minions @param {number} total @returns {HTMLElement} */
function table(minions, total) {
  const titles = element("tr", ...["Minion", "Since", "Last seen"].map((title) => element("th", title)));
  const rows = minions.map(({ id, since, last_seen: lastSeen }) =>
    element("tr", element("td", minionLink(id)), element("td", time(since)), element("td", time(lastSeen))),
  );
  return element("div", element("table", element("thead", titles), element("tbody", ...rows)), rest(minions, total));
}

/** @param {Minion[]} listed @param {number} total @returns {HTMLElement | false} */
function rest(listed, total) {
  const more = total - listed.length;
  return more > 0 && element("p.note", `And ${count(more, "more minion")}. A target narrows the list.`);
}

/** @param {Minion[]} minions @returns {string[]} */
const idsOf = (minions) => minions.map(({ id }) => id);

/** @param {string} timestamp @returns {string} */
const time = (timestamp) => new Date(timestamp).toLocaleString();

byId("rollout-search").onsubmit = (event) => {
  event.preventDefault();
  goTo({ target: byId("rollout-target").value.trim() });
};
