// @ts-check
// The pages work without this. It keeps a [data-live] page current, and posts
// [data-stay] forms so that neither an error nor an update loses what was typed.

import { merge } from "./merge.js";
import { showTimes } from "./times.js";

/** @type {(response: Response) => Promise<Document>} */
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

/** @type {(tag: string, properties: object, ...content: (Node | string)[]) => HTMLElement} */
function create(tag, properties, ...content) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...content);
  return element;
}

/** @type {(root: Element) => string[]} */
const typedInto = (root) =>
  [...root.querySelectorAll("input"), ...root.querySelectorAll("textarea")]
    .filter((field) => field.type !== "checkbox" && field.value !== field.defaultValue)
    .map((field) => field.value);

/**
 * Shows a message above the page, until the person dismisses it.
 * @param {(Node | string)[]} content
 */
function notify(...content) {
  const dismiss = create("button", { className: "quiet", onclick: () => notice.remove() }, "Dismiss");
  const notice = create("div", { className: "problem" }, create("div", {}, ...content), dismiss);
  document.getElementById("notices")?.append(notice);
  return notice;
}

/**
 * Keeps the text and the error of a form that is no longer on the page.
 * @param {Element} form
 */
function rescue(form) {
  const answer = form.querySelector(".answer");
  const typed = typedInto(form);
  if (!answer && typed.length === 0) return;
  const what = answer ? [...answer.childNodes] : ["The page has changed, and a form is gone. It was not sent."];
  notify(...what, ...typed.map((text) => create("p", {}, "You typed: ", create("q", {}, text))));
}

/** @param {Element} element */
function leaving(element) {
  for (const form of [element, ...element.querySelectorAll("form")]) {
    if (form.matches("[data-stay]:not([aria-busy])")) rescue(form); // One that is being sent waits for its answer.
  }
}

/**
 * Shows who is signed in, and says so if that has changed in another tab.
 * @param {Document} page
 */
function updatePerson(page) {
  const shown = document.querySelector(".who .name");
  const fresh = page.querySelector(".who .name");
  if (!shown || !fresh || shown.isEqualNode(fresh)) return;
  notify(`This browser is now signed in as ${fresh.textContent}. What you do here goes under that name.`);
  shown.replaceWith(fresh);
}

/** @param {Document} page */
function update(page) {
  const shown = document.querySelector("main");
  const fresh = page.querySelector("main");
  if (!shown || !fresh) return;
  updatePerson(page);
  const focused = document.activeElement;
  showTimes(fresh);
  merge(shown, fresh, leaving);
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @type {HTMLElement | undefined} */
let signedOutNotice;

/** Signing in happens in another tab, so that this one keeps its text. */
function offerSignIn() {
  if (signedOutNotice?.isConnected) return;
  const link = create("a", { href: "/auth/sign-in", target: "_blank" }, "Sign in again in a new tab");
  signedOutNotice = notify("Your session has ended. ", link, ", and then go on here.");
}

// A refresh can renew the session, so none may finish after signing out.
const signingOut = new AbortController();

async function load() {
  const response = await fetch(location.href, { signal: signingOut.signal }).catch(() => undefined);
  const page = response?.ok && !response.redirected ? await parse(response).catch(() => undefined) : undefined;
  document.getElementById("offline")?.toggleAttribute("hidden", Boolean(page));
  if (page) {
    signedOutNotice?.remove();
    update(page);
  } else if (response?.redirected && typedInto(document.body).length > 0) {
    offerSignIn();
  } else if (response?.redirected) {
    location.assign(response.url);
  }
}

let stale = false;
let refreshing = false;

async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  while (stale) {
    stale = false;
    const start = performance.now();
    await load();
    // A page that is slow to make is asked for less often.
    await new Promise((resolve) => setTimeout(resolve, Math.max(500, performance.now() - start)));
  }
  refreshing = false;
}

/** @type {EventSource | undefined} */
let changes;

// A hidden tab gives its connection back, since a browser allows few.
function listen() {
  changes?.close();
  if (document.hidden || !document.querySelector("[data-live]")) return;
  const source = (changes = new EventSource("/events"));
  source.onmessage = refresh;
  source.onerror = () => {
    refresh(); // It renews the session, or shows that the page is out of date.
    if (source.readyState === EventSource.CLOSED) setTimeout(listen, 5000);
  };
}

/** @type {(form: HTMLFormElement, response?: Response) => Promise<void>} */
async function showRefusal(form, response) {
  const problem = response && (await parse(response)).getElementById("problem");
  const content = problem ? [...problem.childNodes] : ["There was no answer. Look at the page before you try again."];
  form.append(create("div", { className: "problem answer", role: "alert" }, ...content));
  if (response?.status === 401) offerSignIn();
  else if (response) refresh(); // The page may be out of date, or another person's.
  if (!form.isConnected) rescue(form);
}

/** @type {(next: URL) => boolean} */
const leadsElsewhere = (next) => next.pathname !== location.pathname || next.search !== "";

/** @param {SubmitEvent} event */
async function submit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  if (form.matches(".leave")) signingOut.abort();
  if (!form.matches("[data-stay]")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const fields = new FormData(form, event.submitter);
  const hasFile = form.enctype === "multipart/form-data";
  const body = hasFile ? fields : new URLSearchParams(Array.from(fields, ([name, value]) => [name, String(value)]));
  form.ariaBusy = "true";
  form.querySelector(".answer")?.remove();
  const response = await fetch(form.action, { method: "POST", body }).catch(() => undefined);
  if (!response?.ok) {
    await showRefusal(form, response);
  } else if (leadsElsewhere(new URL(response.url))) {
    return location.assign(response.url);
  } else {
    form.reset();
    form.closest("details")?.removeAttribute("open");
    await load(); // Until the page shows the result, the form takes no second click.
    document.getElementById("head")?.scrollIntoView({ block: "nearest" });
    refresh(); // An earlier load may have overtaken that one.
  }
  form.ariaBusy = null;
}

// The demo's link has a token in its fragment, which no server sees. On a real
// host such a link could sign someone in as another, so only loopback takes it.
function useLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  const form = document.forms.namedItem("token");
  if (!token || !form) return;
  history.replaceState(null, "", location.pathname);
  if (!["localhost", "127.0.0.1", "[::1]"].includes(location.hostname)) return;
  form.token.value = token;
  form.submit();
}

document.addEventListener("submit", submit);
document.addEventListener("visibilitychange", listen);
// A page that comes back from the browser's history may have a form that was being sent.
addEventListener("pageshow", (event) => event.persisted && location.reload());
setInterval(() => showTimes(document), 30_000);
showTimes(document);
useLink();
listen();
