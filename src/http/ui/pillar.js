// Shows one minion's pillar as a tree. Each level comes from /keys, which has no values, so a secret reaches the
// browser only when the user asks to see it.

import { address, goTo } from "./address.js";
import { get, getJson } from "./api.js";
import { button, byId, count, element, placeLine, problemElement } from "./dom.js";

const PAGE = 200;
/** The paths of the mappings that are open, which stay so when the pillar changes. */
const opened = new Set();
/** Numbers the loads, so that a slow response cannot replace that of a later request. */
let latestLoad = 0;

/** Builds the tree anew. Values that were shown are hidden again, since they may be out of date. */
export async function loadPillar() {
  const { id } = address();
  const thisLoad = ++latestLoad;
  const container = byId("pillar");
  const tree = id ? await loadLevel(id, []) : element("p.note", "Choose a minion. Press / to search.");
  if (thisLoad !== latestLoad) return;
  const focused = container.contains(document.activeElement) && document.activeElement.dataset.path;
  byId("pillar-title").textContent = id || "Pillar";
  byId("environment").hidden = !id;
  container.replaceChildren(tree);
  [...container.querySelectorAll("[data-path]")].find((it) => it.dataset.path === focused)?.focus();
}

export function forgetPillar() {
  latestLoad++;
  byId("pillar").replaceChildren();
}

/** @param {string} id @param {string} route @param {string[]} steps @returns {Parameters<typeof get>} */
function request(id, route, steps) {
  // A key can contain any character, so the delimiter is the first one from ":" on that is in none of the steps.
  let code = 58;
  while (steps.some((step) => step.includes(String.fromCodePoint(code)))) code++;
  const delimiter = String.fromCodePoint(code);
  const query = steps.length ? { key: steps.join(delimiter), delimiter } : {};
  return [`minions/${encodeURIComponent(id)}/${route}`, { ...query, pillarenv: address().pillarenv }];
}

/** @param {string} id @param {string[]} steps @returns {Promise<HTMLElement>} */
async function loadLevel(id, steps) {
  try {
    const keys = await getJson(...request(id, "keys", steps));
    const list = element("ul.tree");
    const addPage = async (start) => {
      list.append(...(await Promise.all(keys.slice(start, start + PAGE).map((key) => item(id, [...steps, key.name], key)))));
      if (keys.length <= start + PAGE) return;
      const more = element("li");
      more.append(
        button(`Show more of ${count(keys.length, "key")}`, async () => {
          more.remove();
          await addPage(start + PAGE);
          list.children[start + PAGE].querySelector("[data-path]").focus();
        }),
      );
      list.append(more);
    };
    await addPage(0);
    return keys.length ? list : element("p.note", "It is empty.");
  } catch (problem) {
    return problemElement(problem);
  }
}

/** @param {string} id @param {string[]} steps @param {object} key An item of /keys. @returns {Promise<HTMLElement>} */
async function item(id, steps, key) {
  const path = JSON.stringify(steps);
  const name = element("bdi.key", key.name);
  if (key.keys === null) return leaf(id, steps, name, key);
  const summary = element("summary", name, element("span.note", count(key.keys, "key")));
  const details = element("details", summary);
  summary.dataset.path = path;
  if (opened.has(path)) {
    details.append(await loadLevel(id, steps));
    details.open = true;
  }
  let hasChildren = details.open;
  details.ontoggle = async () => {
    if (details.open) opened.add(path);
    else opened.delete(path);
    if (!details.open || hasChildren) return;
    hasChildren = true;
    details.append(await loadLevel(id, steps));
  };
  return element("li", details);
}

/** @param {string} id @param {string[]} steps @param {HTMLElement} name @param {object} key @returns {HTMLElement} */
function leaf(id, steps, name, key) {
  const value = element("div.value");
  const origin = element("div.story");
  // The value is shown as the server wrote it, because parsing the JSON would round large numbers.
  const reveal = toggle(value, async () => element("code", await (await get(...request(id, "pillar", steps))).text()));
  const why = toggle(origin, async () => history(await getJson(...request(id, "explain", steps))));
  reveal.append(key.kind.replace(/^a /, ""));
  why.append(key.set_by ? `${key.set_by.file}:${key.set_by.line}` : "the options");
  Object.assign(reveal, { className: "reveal", ariaLabel: `Value of ${steps.join(":")}, ${key.kind}` });
  Object.assign(why, { className: "origin", ariaLabel: `Origin of ${steps.join(":")}, ${why.textContent}` });
  // `loadPillar` finds the focused button again by its path.
  reveal.dataset.path = JSON.stringify(steps);
  why.dataset.path = `origin ${JSON.stringify(steps)}`;
  return element("li", element("div.row", name, reveal, value, why), origin);
}

/**
 * Makes a button that fills `container` with the result of `load`, and empties it on the next click.
 * @param {HTMLElement} container @param {() => Promise<Node>} load
 */
function toggle(container, load) {
  const control = button("", async () => {
    control.ariaExpanded = control.ariaExpanded !== "true";
    const content = control.ariaExpanded === "true" && (await load().catch(problemElement));
    // The user may have clicked again while it was loading.
    container.replaceChildren(control.ariaExpanded === "true" ? content : "");
  });
  control.ariaExpanded = false;
  return control;
}

/** @param {object} explanation From /explain. @returns {HTMLElement} */
function history({ set_by, overrode }) {
  const earlier = overrode.toReversed().map((it) => placeLine(it.merged ? "Merged with" : "Overrode", it));
  return element("div", set_by ? placeLine("Set by", set_by) : "No file sets it.", ...earlier);
}

byId("environment").onsubmit = (event) => {
  event.preventDefault();
  goTo({ pillarenv: byId("pillarenv").value.trim() });
};
