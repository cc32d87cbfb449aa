// Keeps what the page shows in its address, so that a view can be shared and the back button works.
//
// `#web2?pillarenv=dev` is a minion's pillar, and `#/rollout?target=web*` another view. An id has neither a slash nor a
// question mark, so the two cannot be confused. No address shows a value, since opening a link must not reveal one.

const VIEWS = ["rollout", "query"];

/** @typedef {{view: string, id?: string, target?: string, pillarenv?: string, key?: string}} Address */

/** @returns {Address} */
export function address() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const { target, pillarenv, key } = Object.fromEntries(new URLSearchParams(query));
  const view = VIEWS.find((name) => path === `/${name}`) ?? "pillar";
  // Unlike `decodeURIComponent`, this does not throw on a stray percent sign.
  const id = view === "pillar" ? new URLSearchParams(`id=${path}`).get("id") : "";
  return { view, id, target: target || undefined, pillarenv: pillarenv || undefined, key: key || undefined };
}

/** @param {Address} to @returns {string} */
export function hrefOf({ view, id = "", ...parameters }) {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)));
  return `#${view === "pillar" ? encodeURIComponent(id) : `/${view}`}${query && `?${query}`}`;
}

/**
 * Changes parts of the address. The view is loaded again even if the address stays the same.
 * @param {Partial<Address>} changes
 */
export function goTo(changes) {
  const href = hrefOf({ ...address(), ...changes });
  if (href !== hrefOf(address())) history.pushState(null, "", href);
  dispatchEvent(new HashChangeEvent("hashchange"));
}
