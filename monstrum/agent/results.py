"""What an MCP server sends, in the form that the platform keeps."""

import json
from typing import Any


def text_of(result: Any) -> str:
    """A tool's result as text. Other content is named, not carried."""
    texts = []
    for block in result.content:
        text = getattr(getattr(block, "resource", block), "text", None)
        texts.append(f"[{block.type} {getattr(block, 'uri', 'omitted')}]" if text is None else text)
    if not texts and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(texts)
