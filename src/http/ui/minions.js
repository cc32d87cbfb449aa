// The search by target. A page at a time is shown, however large the fleet is.

import { getJson } from "./api.js";
import { byId, count, element, minionLink, show } from "./dom.js";

const PAGE = 100;
const MAX_LIMIT = 10_000;
const list = byId("minions");
let target;
let limit = PAGE;
let latest = 0;

export async function loadMinions() {
  const turn = ++latest;
  const page = await getJson("minions", { target, limit }).catch((problem) => ({ minions: [], problem }));
  if (turn !== latest) return;
  byId("found").textContent = page.problem?.message ?? count(page.total, "minion");
  byId("found").className = page.problem ? "problem" : "note";
  byId("more-minions").hidden = !page.next || limit === MAX_LIMIT;
  show(list, page.minions.map(({ id }) => element("li", marked(minionLink(id)))));
}

export function markChosenMinion() {
  list.querySelectorAll("a").forEach(marked);
}

/** @param {HTMLAnchorElement} link @returns {HTMLAnchorElement} */
function marked(link) {
  link.ariaCurrent = link.hash === location.hash ? "true" : null;
  return link;
}

byId("search").onsubmit = (event) => {
  event.preventDefault();
  [target, limit] = [byId("target").value.trim() || undefined, PAGE];
  loadMinions();
};

byId("more-minions").onclick = async () => {
  const shown = list.children.length;
  limit = Math.min(limit * 2, MAX_LIMIT);
  await loadMinions();
  list.children[shown]?.firstChild.focus();
};

list.onkeydown = (event) => {
  const item = event.target.closest("li");
  const next = { ArrowDown: item?.nextSibling, ArrowUp: item?.previousSibling }[event.key];
  next?.firstChild.focus();
  if (next) event.preventDefault();
};
