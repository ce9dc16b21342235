// Builds elements. A child that is no node becomes a text node, so nothing is ever read as markup.

const flatten = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

function build(element, classes, children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...flatten(children));
  return element;
}

/** h("a.button", { href }, "Text"). The attributes are optional; one named "onEVENT" is a listener. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

const identity = (control) => control.getAttribute("href") ?? control.dataset.key ?? control.textContent;

/** Replaces what a region holds. The keyboard stays on the control that takes the place of its own. */
export function fill(region, ...children) {
  const focused = region.contains(document.activeElement) && document.activeElement;
  region.replaceChildren(...flatten(children));
  if (!focused || focused === region) return;
  const twin = [...region.querySelectorAll(focused.localName)].find((one) => identity(one) === identity(focused));
  twin?.focus({ preventScroll: true });
}

/** Calls `work` only when it is given something that differs from the last time. */
export function whenChanged(work) {
  let last;
  return (...values) => {
    const key = JSON.stringify(values);
    if (key !== last) work(...values);
    last = key;
  };
}
