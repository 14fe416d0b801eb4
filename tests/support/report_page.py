"""A report as its reader sees it: the text and the tables of each section, and the text of its plots."""

from base64 import b64decode
from collections import defaultdict
from html.parser import HTMLParser
from xml.etree import ElementTree

LEVELS = ["=1+1", "<script>document.title='ran'</script>", "$x$ \"q\" 'r' 眼 Ωж", "_top"]
UNITS = ["<img src=absent.png onerror=document.title='ran'>", "$\\frac$\x07"]
GROUPS = ["+a", "-b;=2+2", "@</svg>&"]
TITLE = "</title><b>=1+1 & $x$"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.rows, self.styled = defaultdict(str), defaultdict(list), defaultdict(list)
        self.tags, self.links, self.plots = set(), [], []
        self._section, self._cell, self._style = "", False, None
        self.feed(html)

    @classmethod
    def of(cls, path):
        return cls(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.tags.add(tag)
        self.links += [attrs[name] for name in ("src", "href") if name in attrs]
        if tag == "section":
            self._section = attrs["id"]
        elif tag == "tr":
            self.rows[self._section].append([])
        elif tag in ("td", "th"):
            self.rows[self._section][-1].append("")
            self._cell = True
        elif tag in ("p", "pre"):
            self._style = attrs.get("class", tag)
            self.styled[self._style].append("")
        elif tag == "img" and attrs["src"].startswith("data:image/svg"):
            self.plots.append(ElementTree.fromstring(b64decode(attrs["src"].partition(",")[2])))

    def handle_endtag(self, tag):
        self._cell &= tag not in ("td", "th")
        self._style = None if tag in ("p", "pre") else self._style

    def handle_data(self, data):
        self.text[self._section] += data
        if self._cell:
            self.rows[self._section][-1][-1] += data
        if self._style is not None:
            self.styled[self._style][-1] += data

    def row(self, section, name):
        return next(row[1:] for row in self.rows[section] if row[0] == name)

    @property
    def plotted(self):
        return [node.text for plot in self.plots for node in plot.iter() if node.tag.endswith("}text")]
