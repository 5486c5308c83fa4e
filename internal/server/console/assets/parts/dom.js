// Makes and updates elements. A string only ever becomes text, with what would be invisible spelled out.

const hidden = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;
const named = { '\x07': 'a', '\b': 'b', '\t': 't', '\n': 'n', '\v': 'v', '\f': 'f', '\r': 'r' };

function spell(character) {
  const code = character.charCodeAt(0), hex = code.toString(16);
  return '\\' + (named[character] ?? (code < 0x80 ? `x${hex.padStart(2, '0')}` : `u${hex.padStart(4, '0')}`));
}

/** Spells out line ends and tabs too. */
export const oneLine = (text) => text.replace(/[\n\t]/g, spell);

const visible = (value) => String(value).replace(hidden, spell);

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */

/** @param {Child[]} children */
const nodes = (children) => children.flat(Infinity).filter((c) => c || c === 0).map((c) => c instanceof Node ? c : new Text(visible(c)));

function fill(element, classes, attributes, children) {
  if (classes.length > 0) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name === 'style') Object.assign(element.style, value);
    else if (name === 'class') element.classList.add(value);
    else if (name.startsWith('on')) element[name] = value;
    else element.setAttribute(name, value === true ? '' : visible(value));
  }
  element.append(...nodes(children));
  return element;
}

const maker = (create) => (/** @type {string} */ selector, /** @type {(Child | object)[]} */ ...rest) => {
  const [tag, ...classes] = selector.split('.');
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return fill(create(tag), classes, attributes, rest);
};

/** h('p.note', {title: 'optional'}, 'text', child) makes an HTML element. */
export const h = maker((tag) => document.createElement(tag));

/** svg is h for pictures. */
export const svg = maker((tag) => document.createElementNS('http://www.w3.org/2000/svg', tag));

/** Replaces an element's children. */
export const show = (parent, ...children) => parent.replaceChildren(...nodes(children));

/**
 * Is show for what is drawn again and again. It changes only what differs, which keeps focus, selection and scrolling.
 * The children must be new, and have no other handler than onclick.
 */
export const update = (parent, ...children) => reconcile(parent, nodes(children));

function reconcile(parent, wanted) {
  const present = [...parent.childNodes];
  wanted.forEach((node, i) => {
    if (!present[i]) parent.append(node);
    else if (present[i].nodeName !== node.nodeName) present[i].replaceWith(node);
    else if (node instanceof Element) imitate(present[i], node);
    else if (present[i].data !== node.data) present[i].data = node.data;
  });
  for (const node of present.slice(wanted.length)) node.remove();
}

function imitate(element, model) {
  for (const name of element.getAttributeNames()) {
    if (!model.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (element.getAttribute(name) === value) continue;
    // The content policy refuses a style that is set as an attribute.
    if (name === 'style') element.style.cssText = value;
    else element.setAttribute(name, value);
  }
  element.onclick = model.onclick;
  reconcile(element, [...model.childNodes]);
}
