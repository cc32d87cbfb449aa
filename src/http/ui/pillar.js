// One minion's pillar as a tree. A value is not even fetched until it is asked for.

import { get, getJson } from "./api.js";
import { button, byId, count, element } from "./dom.js";

const PAGE = 200;
/** The paths of the mappings that are open, which stay so when the pillar changes. */
const opened = new Set();
let pillarenv;
let latest = 0;

/** @returns {string} */
export function chosenMinion() {
  return new URLSearchParams(`id=${location.hash.slice(1)}`).get("id");
}

/** Values that were shown are hidden again, since they may be out of date. */
export async function loadPillar() {
  const [id, turn, place] = [chosenMinion(), ++latest, byId("pillar")];
  const tree = id ? await level(id, []) : element("p.note", "Choose a minion. Press / to search.");
  if (turn !== latest) return;
  const focused = place.contains(document.activeElement) && document.activeElement.dataset.path;
  byId("pillar-title").textContent = id || "Pillar";
  byId("environment").hidden = !id;
  place.replaceChildren(tree);
  [...place.querySelectorAll("[data-path]")].find((it) => it.dataset.path === focused)?.focus();
}

export function forgetPillar() {
  latest++;
  byId("pillar").replaceChildren();
}

/** @param {string} id @param {string} route @param {string[]} steps @returns {Parameters<typeof get>} */
function request(id, route, steps) {
  // Keys can hold any character, so the delimiter is one that these do not.
  let code = 58;
  while (steps.some((step) => step.includes(String.fromCodePoint(code)))) code++;
  const delimiter = String.fromCodePoint(code);
  const query = steps.length ? { key: steps.join(delimiter), delimiter } : {};
  return [`minions/${encodeURIComponent(id)}/${route}`, { ...query, pillarenv }];
}

/** @param {Error} problem @returns {HTMLElement} */
const failed = (problem) => element("p.problem", problem.message);

/** @param {string} id @param {string[]} steps @returns {Promise<HTMLElement>} */
async function level(id, steps) {
  try {
    const [keys, list] = [await getJson(...request(id, "keys", steps)), element("ul.tree")];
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
    return failed(problem);
  }
}

/** @param {string} id @param {string[]} steps @param {object} key An item of /keys. @returns {Promise<HTMLElement>} */
async function item(id, steps, key) {
  const [path, name] = [JSON.stringify(steps), element("bdi.key", key.name)];
  if (key.keys === null) return leaf(id, steps, name, key);
  const summary = element("summary", name, element("span.note", count(key.keys, "key")));
  const details = element("details", summary);
  summary.dataset.path = path;
  if (opened.has(path)) {
    details.append(await level(id, steps));
    details.open = true;
  }
  let hasChildren = details.open;
  details.ontoggle = async () => {
    opened[details.open ? "add" : "delete"](path);
    if (!details.open || hasChildren) return;
    hasChildren = true;
    details.append(await level(id, steps));
  };
  return element("li", details);
}

/** @param {string} id @param {string[]} steps @param {HTMLElement} name @param {object} key @returns {HTMLElement} */
function leaf(id, steps, name, key) {
  const [value, story] = [element("div.value"), element("div.story")];
  // As the server wrote it: parsing would round large numbers.
  const reveal = toggle(value, async () => element("code", await (await get(...request(id, "pillar", steps))).text()));
  const why = toggle(story, async () => history(await getJson(...request(id, "explain", steps))));
  reveal.append(key.kind.replace(/^a /, ""));
  why.append(key.set_by ? `${key.set_by.file}:${key.set_by.line}` : "the options");
  Object.assign(reveal, { className: "reveal", ariaLabel: `Value of ${steps.join(":")}, ${key.kind}` });
  Object.assign(why, { className: "origin", ariaLabel: `Origin of ${steps.join(":")}, ${why.textContent}` });
  [reveal.dataset.path, why.dataset.path] = [JSON.stringify(steps), `origin ${JSON.stringify(steps)}`];
  return element("li", element("div.row", name, reveal, value, why), story);
}

/** A button that fills `place`, and empties it. @param {HTMLElement} place @param {() => Promise<Node>} load */
function toggle(place, load) {
  const control = button("", async () => {
    control.ariaExpanded = control.ariaExpanded !== "true";
    const content = control.ariaExpanded === "true" && (await load().catch(failed));
    place.replaceChildren(control.ariaExpanded === "true" ? content : "");
  });
  control.ariaExpanded = false;
  return control;
}

/** @param {object} explanation From /explain. @returns {HTMLElement} */
function history({ set_by, overrode }) {
  const line = (label, { source, file, line, commit }) =>
    element("p", `${label} `, element("code", `${source}/${file}:${line}`), commit && ` at ${commit.slice(0, 12)}`);
  const earlier = overrode.toReversed().map((it) => line(it.merged ? "Merged with" : "Overrode", it));
  return element("div", set_by ? line("Set by", set_by) : "No file sets it.", ...earlier);
}

byId("environment").onsubmit = (event) => {
  event.preventDefault();
  pillarenv = byId("pillarenv").value.trim() || undefined;
  loadPillar();
};
