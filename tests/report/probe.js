// What a browser makes of the pages in the frames. The answer replaces the body.
const frame = name => document.getElementById(name).contentWindow;
const all = (view, selector) => [...view.document.querySelectorAll(selector)];

function copied(view, table) {
  const range = view.document.createRange();
  range.setStartBefore(table.tHead);
  range.setEndAfter(table.tBodies[0]);
  view.getSelection().removeAllRanges();
  view.getSelection().addRange(range);
  return view.getSelection().toString();
}

function splitWords(view) {
  const walker = view.document.createTreeWalker(view.document.body, NodeFilter.SHOW_TEXT), found = [];
  while (walker.nextNode()) {
    for (const word of walker.currentNode.data.matchAll(/[\p{L}\d]+(\.\d+)?/gu)) {
      const range = view.document.createRange();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map(box => Math.round(box.top))).size > 1) found.push(word[0]);
    }
  }
  return found;
}

const outside = (view, selector) => all(view, selector)
  .filter(node => node.getBoundingClientRect().right > view.innerWidth + 0.5).map(node => node.textContent);
const shown = (view, selector) => all(view, selector).filter(node => node.offsetWidth).map(node => node.innerText);
const colours = view => ["backgroundColor", "color"]
  .map(name => view.getComputedStyle(view.document.documentElement)[name].match(/\d+/g).map(Number));

onload = () => {
  const [awkward, wide, narrow, paper] = ["awkward", "wide", "narrow", "paper"].map(frame);
  document.body.textContent = JSON.stringify({
    title: awkward.document.title,
    scripts: awkward.document.scripts.length,
    requests: awkward.performance.getEntriesByType("resource").map(entry => entry.name),
    images: all(awkward, "img").map(image => image.src.startsWith("data:") && image.naturalWidth > 0),
    cells: shown(awkward, "th"),
    copies: all(wide, "table:has(thead):not(:has(.spans))").map(table => copied(wide, table)),
    spanned: all(wide, "table:has(.spans) tr").map(row => [...row.cells].reduce((n, cell) => n + cell.colSpan, 0)),
    empty: all(wide, "th:empty, td:empty").length,
    contents: all(wide, "nav a").map(link => [link.text, all(wide, `${link.getAttribute("href")} h2`)[0].innerText]),
    firstScreen: all(wide, ".summary")[0].getBoundingClientRect().bottom,
    narrowWidth: narrow.document.documentElement.scrollWidth,
    narrowOutside: outside(narrow, "th, td, p, img"),
    narrowEffects: shown(narrow, "#effects tr > *"),
    narrowRanking: shown(narrow, ".ranking tr > *"),
    paperOutside: outside(paper, "th, td, p, img, pre"),
    split: [...splitWords(paper), ...splitWords(narrow)],
    light: colours(wide),
    dark: colours(frame("dark")),
  });
};
