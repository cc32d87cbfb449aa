// Shows what /status says: the sources, the failing minions and the warnings. It also lists the latest changes.

import { getJson } from "./api.js";
import { byId, count, element, failureLines, show, someMinions, withCode } from "./dom.js";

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
  // /status has a row for each environment that a root or a branch serves.
  const bySource = Map.groupBy(sources, (it, at) => JSON.stringify(LOOKUP_KINDS[it.kind] ? at : [it.name, it.branch]));
  show(byId("sources"), [...[...bySource.values()].map(source), ...(valkey ? [valkeyEntry(valkey)] : [])]);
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

/** @param {object[]} rows The items of `sources` in /status that name one source. @returns {HTMLElement} */
function source(rows) {
  const it = rows.find((row) => row.last_error) ?? rows[0];
  const environments = [...new Set(rows.map((row) => row.environment))].join(", ");
  const [state, label] = it.last_error ? ["bad", "failing"] : it.behind ? ["late", "behind"] : ["good", healthyLabel(it)];
  const time = it.last_verified && new Date(it.last_verified).toLocaleString();
  const facts = LOOKUP_KINDS[it.kind]
    ? [LOOKUP_KINDS[it.kind], time && `last answer ${time}`]
    : [environments, it.branch && `branch ${it.branch}`, it.revision?.slice(0, 8), it.kind === "git" && time && `verified ${time}`];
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
  return element("li", heading, element("p.note", facts), problem && element("p.problem", ...withCode(problem)));
}

/** @param {object} it A failure or a warning in /status. @param {(Node | string)[]} affected @returns {HTMLElement} */
function message(it, affected) {
  return element("li", ...failureLines(it), element("p.note", ...affected));
}

/** @param {string[]} ids */
export function noteChange(ids) {
  const list = byId("changes");
  list.prepend(element("li", element("time.note", new Date().toLocaleTimeString()), " ", ...someMinions(ids)));
  for (const old of [...list.children].slice(MAX_SHOWN)) old.remove();
}
