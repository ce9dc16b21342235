// Addresses of pages: "#/instance/order:42?option=value". What follows the page's name is its subject.

/** Leaves out the options that are empty or false. */
export function queryString(options) {
  const encode = (value) => encodeURIComponent(value).replaceAll("%2F", "/").replaceAll("%3A", ":");
  const pairs = Object.entries(options).filter(([, value]) => value);
  return pairs.map(([name, value], index) => `${index ? "&" : "?"}${name}=${encode(value)}`).join("");
}

export function address(page, subject = "", options = {}) {
  return `#/${page}${subject === "/" ? "" : encodeURI(subject)}${queryString(options)}`;
}

export function currentRoute() {
  const [, page, subject, query] = /^#?\/?([^/?]*)([^?]*)(.*)$/s.exec(location.hash);
  const options = Object.fromEntries(new URLSearchParams(query));
  try {
    return { page, subject: decodeURIComponent(subject).replace(/\/$/, ""), options };
  } catch {
    return { page, subject, options }; // The server will say what is wrong with it.
  }
}

export const segmentOf = (path) => path.slice(path.lastIndexOf("/") + 1);
