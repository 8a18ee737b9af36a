// A customer without a time zone of their own gets the browser's.

/** @type {string} */
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const address = new URL(location.href);
if (address.pathname === "/customer" && !address.searchParams.has("zone")) {
  address.searchParams.set("zone", zone);
  location.replace(address);
}
