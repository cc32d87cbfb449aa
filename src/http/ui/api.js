// Requests to pillard. Paths are relative, so that the page works below a proxy's prefix.

/** The token lasts as long as the tab. */
export const token = {
  /** @returns {string | null} */
  get: () => sessionStorage.getItem("token"),
  /** @param {string | null} text */
  set: (text) => (text ? sessionStorage.setItem("token", text) : sessionStorage.removeItem("token")),
};

export class Problem extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * Tells the window of a 401, which ends the visit whoever has asked.
 * @param {string} path @param {Record<string, string | undefined>} query @param {AbortSignal} [signal]
 * @returns {Promise<Response>}
 */
export async function get(path, query = {}, signal) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const answer = await fetch(`${path}?${new URLSearchParams(given)}`, { headers, signal, cache: "no-store" });
  if (answer.ok) return answer;
  const { detail } = await answer.json().catch(() => ({ detail: `the server answers ${answer.status}` }));
  if (answer.status === 401) dispatchEvent(new CustomEvent("refused", { detail }));
  throw new Problem(answer.status, detail);
}

/** @type {(...request: Parameters<typeof get>) => Promise<any>} */
export const getJson = async (...request) => (await get(...request)).json();

/**
 * Gives the ids that have changed, some at a time, beginning with none. EventSource could not send the token.
 * @param {AbortSignal} signal @returns {AsyncGenerator<string[]>}
 */
export async function* changes(signal) {
  const reader = (await get("events", {}, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    const events = lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)));
    yield events.filter((event) => "id" in event).map((event) => event.id);
  }
}
