// Helpers that build elements. A string always becomes text and never markup, so ids and values need no escaping.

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

/** @param {string} id @returns {HTMLAnchorElement} */
export function minionLink(id) {
  return Object.assign(element("a", id), { href: `#${encodeURIComponent(id)}` });
}

/**
 * Links to the first three minions, and says how many more there are.
 * @param {string[]} ids @param {number} total @returns {(Node | string)[]}
 */
export function someMinions(ids, total = ids.length) {
  const links = ids.slice(0, 3).flatMap((id, at) => [at ? ", " : "", minionLink(id)]);
  return [...links, total > 3 ? ` and ${(total - 3).toLocaleString("en")} more` : ""];
}

/** @param {number} number @param {string} noun @returns {string} */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/**
 * Replaces the children unless they equal the new ones, so that focus and selection stay where they are.
 * @param {HTMLElement} parent @param {HTMLElement[]} children
 */
export function show(parent, children) {
  const isSame = (child, at) => child.isEqualNode(parent.children[at]);
  if (children.length !== parent.children.length || !children.every(isSame)) parent.replaceChildren(...children);
}
