// @ts-check
// Brings the page up to date in place. An element that stays is never made anew,
// so it keeps the focus, what was typed into it, and whether it is open.

/** The attributes that the person or this script sets, and the server does not. */
const ours = new Set(["open", "aria-busy"]);

/**
 * Names each child: by its id, or else by its place among those of its kind. Our own messages are left out.
 * @param {Node} parent
 * @returns {Map<string, ChildNode>}
 */
function children(parent) {
  /** @type {Map<string, ChildNode>} */
  const named = new Map();
  /** @type {Map<string, number>} */
  const seen = new Map();
  for (const child of parent.childNodes) {
    if (child instanceof Element && child.matches(".answer")) continue;
    const kind = `${child.nodeName} ${child instanceof Element ? child.getAttribute("id") : ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    named.set(`${kind} ${seen.get(kind)}`, child);
  }
  return named;
}

/** @type {(shown: Element, fresh: Element) => void} */
function mergeAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (ours.has(name) || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

/**
 * @param {Node} shown
 * @param {Node} fresh
 * @param {(element: Element) => void} leaving is told of each element before it is removed.
 */
export function merge(shown, fresh, leaving) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.matches("[data-keep]")) return; // The server draws it anew each time, and the first one must last.
  mergeAttributes(shown, fresh);
  const before = children(shown);
  const after = children(fresh);
  for (const [name, child] of before) {
    if (after.has(name)) continue;
    if (child instanceof Element) leaving(child);
    child.remove();
  }
  let place = shown.firstChild;
  for (const [name, child] of after) {
    const kept = before.get(name);
    if (kept) merge(kept, child, leaving);
    if (kept && kept === place) place = kept.nextSibling;
    else shown.insertBefore(kept ?? child, place);
  }
}
