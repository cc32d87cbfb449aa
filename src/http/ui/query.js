// The search by key, which shows the minions that have a key in groups with the same value. The values are fetched only
// when the user asks to see them.

import { address, goTo } from "./address.js";
import { get } from "./api.js";
import { button, byId, count, element, placeLine, problemElement, someMinions } from "./dom.js";

const MAX_GROUPS = 100;
const MAX_MINIONS = 20;
const MAX_PLACES = 5;
/** Numbers the loads, so that a slow response cannot replace that of a later request. */
let latestLoad = 0;

/** @typedef {{minions: string[], set_by: object[], keys?: string[], value?: unknown}} Group */

/**
 * Values that were shown are hidden again by the next load, since they may be out of date.
 * @param {boolean} showsValues
 */
export async function loadQuery(showsValues = false) {
  const thisLoad = ++latestLoad;
  const { key, target, pillarenv } = address();
  const hint = element("p.note", "Enter a key to see which minions have it. A step may be ", element("code", "*"), ".");
  const query = { key, target, pillarenv, show_values: showsValues || undefined };
  const parts = key ? await search(query).catch((problem) => [problemElement(problem)]) : [hint];
  if (thisLoad !== latestLoad) return;
  const hadFocus = document.activeElement.id === "show-values";
  byId("query").replaceChildren(...parts);
  if (hadFocus) byId("show-values")?.focus();
}

export function forgetQuery() {
  latestLoad++;
  byId("query").replaceChildren();
}

/** @param {Record<string, string | true | undefined>} query @returns {Promise<HTMLElement[]>} */
async function search(query) {
  // A number keeps the text that the server wrote, because parsing would round a large one and turn 1.0 into 1.
  const keepNumbers = (_, value, context) =>
    typeof value === "number" && String(value) !== context.source ? JSON.rawJSON(context.source) : value;
  const answer = JSON.parse(await (await get("query", query)).text(), keepNumbers);
  const { groups, without, failing, not_checked: notChecked = [], as_last_read: asLastRead = [] } = answer;
  const holders = new Set(groups.flatMap(({ minions }) => minions)).size;
  const toggle = button(query.show_values ? "Hide values" : "Show values", () => loadQuery(!query.show_values));
  toggle.id = "show-values";
  const headline = holders
    ? `${count(groups.length, "value")} in ${count(holders, "minion")}`
    : "No minion has this key";
  const more = groups.length - MAX_GROUPS;
  const refused = [...new Set(failing).difference(new Set(notChecked))];
  return [
    element("div.row.headline", element("strong", headline), holders && toggle),
    element(
      "ul.entries",
      ...groups.slice(0, MAX_GROUPS).map(describeGroup),
      more > 0 && element("li.note", `And ${count(more, "more value")}. A target narrows the list.`),
      listed("Without the key", without),
      listed("Not known, since the pillar is refused", refused),
      listed("Not known, since the pillar needs a command or Python", notChecked),
      listed("Taken as last read, since the pillar is volatile", asLastRead),
    ),
  ];
}

/** @param {Group} group @returns {HTMLElement} */
function describeGroup(group) {
  const { minions, set_by: places, keys = [] } = group;
  const value = "value" in group && element("div.value", element("code", JSON.stringify(group.value)));
  const more = (all, noun) => all.length > MAX_PLACES && ` and ${count(all.length - MAX_PLACES, `more ${noun}`)}`;
  const someKeys = keys.slice(0, MAX_PLACES).flatMap((key, at) => [at ? ", " : "At ", element("code", key)]);
  return element(
    "li.group",
    element("div.row", element("strong", `One value for ${count(minions.length, "minion")}`), value),
    element("p", ...someMinions(minions, minions.length, MAX_MINIONS)),
    element(
      "div.note",
      keys.length && element("p", ...someKeys, more(keys, "key")),
      ...places.slice(0, MAX_PLACES).map((place) => placeLine("Set by", place)),
      more(places, "line"),
    ),
  );
}

/** @param {string} title @param {string[]} ids @returns {HTMLElement | false} */
function listed(title, ids) {
  const heading = element("strong", `${title}: ${count(ids.length, "minion")}`);
  return ids.length > 0 && element("li", heading, element("p", ...someMinions(ids, ids.length, MAX_MINIONS)));
}

byId("query-search").onsubmit = (event) => {
  event.preventDefault();
  const [key, target, pillarenv] = ["key", "target", "pillarenv"].map((name) => byId(`query-${name}`).value.trim());
  goTo({ key, target, pillarenv });
};
