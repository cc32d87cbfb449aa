// The list of minions, and its search by target. Only the first page is loaded until the user asks for more, so the
// list stays fast however many minions there are.

import { address, goTo } from "./address.js";
import { getJson } from "./api.js";
import { byId, count, element, minionLink, show, withCode } from "./dom.js";

const PAGE = 100;
const MAX_LIMIT = 10_000;
const list = byId("minions");
let target;
let limit = PAGE;
/** Numbers the loads, so that a slow response cannot replace that of a later request. */
let latestLoad = 0;

export async function loadMinions() {
  const thisLoad = ++latestLoad;
  if (address().target !== target) limit = PAGE;
  target = address().target;
  const page = await getJson("minions", { target, limit }).catch((problem) => ({ minions: [], problem }));
  if (thisLoad !== latestLoad) return;
  byId("found").replaceChildren(...withCode(page.problem?.message ?? count(page.total, "minion")));
  byId("found").className = page.problem ? "problem" : "note";
  byId("more-minions").hidden = !page.next || limit === MAX_LIMIT;
  show(list, page.minions.map(({ id }) => element("li", markIfChosen(minionLink(id)))));
}

export function markChosenMinion() {
  for (const link of list.querySelectorAll("a")) markIfChosen(link);
}

/** @param {HTMLAnchorElement} link @returns {HTMLAnchorElement} */
function markIfChosen(link) {
  link.ariaCurrent = link.textContent === address().id ? "true" : null;
  return link;
}

byId("search").onsubmit = (event) => {
  event.preventDefault();
  goTo({ target: byId("target").value.trim() });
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
  if (!next) return;
  next.firstChild.focus();
  event.preventDefault();
};
