// @ts-check

const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });

/**
 * Shows each time in the viewer's zone.
 * @param {ParentNode} root
 */
export function showTimes(root) {
  for (const element of root.querySelectorAll("time:not(.exact)")) {
    const time = new Date(element.getAttribute("datetime") ?? "");
    const minutes = Math.trunc((time.getTime() - Date.now()) / 60_000);
    element.title = time.toLocaleString([], { dateStyle: "full", timeStyle: "long" });
    if (element.matches(".clock") || Math.abs(minutes) >= 60 * 24) {
      const second = element.matches(".clock") ? "2-digit" : undefined;
      const year = time.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
      element.textContent = time.toLocaleString([], {
        year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit", second, timeZoneName: "short",
      });
    } else if (Math.abs(minutes) >= 60) {
      element.textContent = relative.format(Math.trunc(minutes / 60), "hour");
    } else {
      element.textContent = minutes ? relative.format(minutes, "minute") : "just now";
    }
  }
}
