// Sends the page's requests to pillard. Paths are relative, so that the page works below a proxy's prefix.

/** The token is kept in session storage, so it is forgotten when the tab is closed. */
export const token = {
  /** @returns {string | null} */
  get: () => sessionStorage.getItem("token"),
  /** @param {string | null} text */
  set: (text) => (text ? sessionStorage.setItem("token", text) : sessionStorage.removeItem("token")),
};

export class Problem extends Error {
  /** @param {number} status @param {string} detail @param {string} [commit] That of the file at fault. */
  constructor(status, detail, commit) {
    super(detail);
    this.status = status;
    this.commit = commit;
  }
}

/**
 * Throws a `Problem` unless the request succeeds. A 401 also sends the window a `refused` event, which signs the
 * user out, so that no caller has to handle it.
 * @param {string} path @param {Record<string, string | undefined>} query @param {AbortSignal} [signal]
 * @returns {Promise<Response>}
 */
export async function get(path, query = {}, signal) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const answer = await fetch(`${path}?${new URLSearchParams(given)}`, { headers, signal, cache: "no-store" });
  if (answer.ok) return answer;
  const { detail, commit } = await answer.json().catch(() => ({ detail: `the server answers ${answer.status}` }));
  if (answer.status === 401) dispatchEvent(new CustomEvent("refused", { detail }));
  throw new Problem(answer.status, detail, commit);
}

/** @type {(...request: Parameters<typeof get>) => Promise<any>} */
export const getJson = async (...request) => (await get(...request)).json();

/**
 * Yields the ids of minions whose pillar has changed, in batches. A first batch, usually empty, comes as soon as the
 * stream is open. The stream is parsed here because EventSource cannot send the token.
 * @param {AbortSignal} signal @returns {AsyncGenerator<string[]>}
 */
export async function* changes(signal) {
  const reader = (await get("events", {}, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (true) {
    const chunk = await reader.read();
    if (chunk.done) return;
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    const events = lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)));
    yield events.filter((event) => "id" in event).map((event) => event.id);
  }
}
