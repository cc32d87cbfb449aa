// Shows what /status says: the sources, the failing minions and the warnings. It also lists the latest changes.

import { getJson } from "./api.js";
import { byId, count, element, show, someMinions } from "./dom.js";

const MAX_SHOWN = 30;
/** The names of the kinds of source that are asked only when a read needs them. */
const LOOKUP_KINDS = { vault: "Vault", postgres: "PostgreSQL", http: "HTTP", mine: "Salt mine" };

export async function loadStatus() {
  const { counts, sources, valkey, failing, not_checked: notChecked, warnings } = await getJson("status");
  const awaiting = counts.minions_awaiting_grains;
  byId("counts").textContent =
    `${count(counts.known_minions, "minion")}, ${counts.failing_minions.toLocaleString("en")} failing` +
    (counts.minions_not_checked ? `, ${counts.minions_not_checked.toLocaleString("en")} not checked` : "") +
    (awaiting ? `, ${awaiting.toLocaleString("en")} awaiting grains` : "");
  show(byId("sources"), [...sources.map(source), ...(valkey ? [valkeyEntry(valkey)] : [])]);
  const byCause = Map.groupBy([...failing, ...notChecked], ({ file, line, cause }) => JSON.stringify([file, line, cause]));
  const failures = [...byCause.values()].map((all) => message(all[0], someMinions(all.map(({ id }) => id))));
  const unlisted = counts.failing_minions + counts.minions_not_checked - failing.length - notChecked.length;
  show(byId("failing"), [...truncated(failures), ...(unlisted ? [element("li.note", `And ${count(unlisted, "more minion")}`)] : [])]);
  show(byId("warnings"), truncated(warnings.map((it) => message(it, [it.minions && count(it.minions, "minion")]))));
}

/** @param {HTMLElement[]} items @returns {HTMLElement[]} */
function truncated(items) {
  const rest = items.length > MAX_SHOWN ? `And ${items.length - MAX_SHOWN} more, in /status` : !items.length && "None";
  return [...items.slice(0, MAX_SHOWN), ...(rest ? [element("li.note", rest)] : [])];
}

/** @param {object} it An item of `sources` in /status. @returns {HTMLElement} */
function source(it) {
  const [state, label] = it.last_error ? ["bad", "failing"] : it.behind ? ["late", "behind"] : ["good", healthyLabel(it)];
  const time = it.last_verified && new Date(it.last_verified).toLocaleString();
  const facts = LOOKUP_KINDS[it.kind]
    ? [LOOKUP_KINDS[it.kind], time && `last answer ${time}`]
    : [it.environment, it.branch && `branch ${it.branch}`, it.revision?.slice(0, 8), it.kind === "git" && time && `verified ${time}`];
  return entry(state, label, it.name, facts.filter((fact) => fact).join(" · "), it.last_error ?? it.polled_because);
}

/** @param {object} it An item of `sources` in /status. @returns {string} */
function healthyLabel(it) {
  if (it.kind === "git") return "fetched";
  // A master that sends its mine is never asked, so its row has no time.
  if (it.kind === "mine") return it.last_verified ? "read" : "received";
  if (LOOKUP_KINDS[it.kind]) return "answered";
  return it.polled_because ? "polled" : "watched";
}

/** @param {{address: string, last_error: string | null}} it @returns {HTMLElement} */
function valkeyEntry(it) {
  return entry(...(it.last_error ? ["bad", "cut off"] : ["good", "in step"]), it.address, "Valkey", it.last_error);
}

/** @type {(state: string, label: string, name: string, facts: string, problem: string | null) => HTMLElement} */
function entry(state, label, name, facts, problem) {
  const heading = element("div.row", element("code", name), element(`span.badge.${state}`, label));
  return element("li", heading, element("p.note", facts), problem && element("p.problem", problem));
}

/** @param {{file: string?, line: number?, commit: string?, cause: string}} it @param {(Node | string)[]} affected @returns {HTMLElement} */
function message({ file, line, commit, cause }, affected) {
  const place = (line ? `${file}:${line}` : file) + (commit ? ` at ${commit.slice(0, 8)}` : "");
  return element("li", file && element("code", place), element("p", cause), element("p.note", ...affected));
}

/** @param {string[]} ids */
export function noteChange(ids) {
  const list = byId("changes");
  list.prepend(element("li", element("time.note", new Date().toLocaleTimeString()), " ", ...someMinions(ids)));
  for (const old of [...list.children].slice(MAX_SHOWN)) old.remove();
}
