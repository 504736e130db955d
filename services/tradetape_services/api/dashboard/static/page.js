// Bringing a page up to date in place. The server renders everything; this only fetches a page and patches the
// differences in, so focus, scroll, open sections and half-typed fields all survive.

export const RETRY_MS = 1000;
export const sleep = (ms) => new Promise((done) => setTimeout(done, ms));

export async function fetchPage(url, options) {
  const response = await fetch(url, options);
  // The session has ended, and a reload shows the way back in.
  if (response.status === 401) location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // A form says for itself that a model or a service cannot be reached.
  if (response.status >= 500 && !page.getElementById("estimate")) throw new Error(`HTTP ${response.status}`);
  return page;
}

export function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || old.getAttribute(name) === value) continue;
    value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
  }
  // An element with an id is matched by it, so that a notice appearing above it does not rebuild it.
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((each) => each.id));
  for (const each of [...old.children]) if (each.id && !ids.has(each.id)) each.remove();
  const kept = new Set([...old.children].map((each) => each.id));
  let at = old.firstChild;
  for (const each of wanted) {
    while (each.id && kept.has(each.id) && at && at.id !== each.id) {
      const stale = at;
      at = at.nextSibling;
      stale.remove();
    }
    if (!at || (at.id || "") !== (each.id || "")) {
      old.insertBefore(each, at);
    } else {
      const next = at.nextSibling;
      patch(at, each);
      at = next;
    }
  }
  while (at) {
    const stale = at;
    at = at.nextSibling;
    stale.remove();
  }
}

export function setConnected(connected) {
  document.getElementById("offline").hidden = connected;
}

// A function that asks for `work` to be done: one at a time, once more if asked meanwhile, and until it succeeds.
export function coalesced(work, pauseMs = 0) {
  let busy = false;
  let asked = false;
  return async () => {
    asked = true;
    if (busy) return;
    busy = true;
    while (asked) {
      asked = false;
      try {
        await work();
        await sleep(pauseMs);
      } catch {
        asked = true;
        setConnected(false);
        await sleep(RETRY_MS);
      }
    }
    busy = false;
  };
}

export async function refreshMain() {
  const page = await fetchPage(location.href);
  patch(document.querySelector("main"), page.querySelector("main"));
  document.title = page.title;
  setConnected(true);
  document.dispatchEvent(new Event("patched"));
}
