// Helpers that build elements. A string always becomes text and never markup, so ids and values need no escaping.

import { address, hrefOf } from "./address.js";

/** @param {string} id @returns {HTMLElement} */
export const byId = (id) => document.getElementById(id);

/**
 * @param {string} name A tag, and classes after dots, as in `p.note`.
 * @param {...(Node | string | false | null)} children
 * @returns {HTMLElement}
 */
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.filter((child) => child));
  return made;
}

/** @param {string} label @param {() => void} onClick @returns {HTMLButtonElement} */
export function button(label, onClick) {
  return Object.assign(element("button", label), { type: "button", onclick: onClick });
}

/**
 * A link to a minion's pillar. Within that view, the search and the environment stay as they are.
 * @param {string} id @returns {HTMLAnchorElement}
 */
export function minionLink(id) {
  const { view, target, pillarenv } = address();
  const href = hrefOf({ view: "pillar", id, target: view === "pillar" && target, pillarenv });
  return Object.assign(element("a", id), { href });
}

/**
 * Links to the first few minions, and says how many more there are.
 * @param {string[]} ids @param {number} total @param {number} shown @returns {(Node | string)[]}
 */
export function someMinions(ids, total = ids.length, shown = 3) {
  const links = ids.slice(0, shown).flatMap((id, at) => [at ? ", " : "", minionLink(id)]);
  return [...links, total > shown ? ` and ${(total - shown).toLocaleString("en")} more` : ""];
}

/**
 * pillard's messages put names and code between backticks. This makes those parts `code` elements.
 * @param {string} message @returns {(Node | string)[]}
 */
export const withCode = (message) =>
  message.split(/`([^`]+)`/).map((part, at) => (at % 2 ? element("code", part) : part));

/** @param {Error & {commit?: string}} problem @returns {HTMLElement} */
export function problemElement({ message, commit }) {
  return element("p.problem", commit && `At commit ${commit.slice(0, 8)}: `, ...withCode(message));
}

/** @param {{file: string?, line: number?, commit: string?, cause: string}} failure @returns {(HTMLElement | null)[]} */
export function failureLines({ file, line, commit, cause }) {
  const place = (line ? `${file}:${line}` : file) + (commit ? ` at ${commit.slice(0, 8)}` : "");
  return [file && element("code", place), element("p", ...withCode(cause))];
}

/** @param {string} label @param {object} place As /explain and /query give it. @returns {HTMLElement} */
export function placeLine(label, { source, file, line, commit, looked_up: lookups = [] }) {
  return element(
    "p",
    `${label} `,
    element("code", `${source}/${file}:${line}`),
    commit && ` at ${commit.slice(0, 12)}`,
    ...lookups.flatMap((name) => [", from ", element("code", name)]),
  );
}

/** @param {number} number @param {string} noun @returns {string} */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/**
 * Replaces only the children that differ from the new ones, so that focus and selection stay where they are.
 * @param {HTMLElement} parent @param {HTMLElement[]} children
 */
export function show(parent, children) {
  const old = [...parent.children];
  for (const extra of old.slice(children.length)) extra.remove();
  for (const [at, child] of children.entries()) {
    if (!old[at]) parent.append(child);
    else if (!old[at].isEqualNode(child)) old[at].replaceWith(child);
  }
}
