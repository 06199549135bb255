"""One HTML file that holds the viewer and an archive for each program, and may load nothing else."""

import base64
import html
import json

from ..model import to_data
from ..session.schema import Archive
from .static import read_static

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'wasm-unsafe-eval' blob:; "
    "style-src 'unsafe-inline'; img-src blob: data:"
)


def to_html(title: str, archives: list[Archive]) -> str:
    data = json.dumps(to_data(archives)).replace("<", "\\u003c")  # so that no text can end its element
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,">
<title>{html.escape(title)}</title>
</head>
<body>
<main></main>
<noscript>This graph explorer needs JavaScript.</noscript>
<script type="text/plain" id="licences">
{read_static("LICENSES.txt").decode()}</script>
<script type="application/json" id="archive">{data}</script>
<script type="text/plain" id="viewer">{base64.b64encode(read_static("viewer.js.gz")).decode()}</script>
<script>{read_static("page.js").decode()}</script>
</body>
</html>
"""
