"""Measures recall at 5, by keywords alone and fused with all-MiniLM-L6-v2.

    apt-get download python3.11-doc debian-faq debian-faq-zh-cn debian-faq-ja
    for package in *.deb; do dpkg -x "$package" /tmp/faqs; done
    uv run --with onnxruntime --with 'tokenizers<1' python benchmarks/recall.py /tmp/faqs

The questions are the headings of the Python and Debian FAQs that end in a question mark. Each
answer is uploaded as a document, without its heading. A question counts as answered when one of
the first five passages is from its own answer. Each FAQ is one knowledge base.
"""

import sys
from pathlib import Path

import numpy as np
from aiohttp import web
from retrieval import scratch_database

MODEL = "Xenova/all-MiniLM-L6-v2"
FAQS = {  # The model knows only English.
    "Python FAQ": ("python3.11/html/faq/*.html", True),
    "Debian FAQ": ("debian/FAQ/*.en.html", True),
    "Debian FAQ in Chinese": ("debian/FAQ/zh-cn/*.html", False),
    "Debian FAQ in Japanese": ("debian/FAQ/ja/*.html", False),
}


def questions_in(paths):
    from memory.knowledge import formats

    answers, question = {}, None
    for path in sorted(paths):
        for block in (*formats.html(path.read_bytes()).blocks, formats.Block("", 1)):
            if block.level:
                heading = " ".join(block.text.split()).lstrip("0123456789. ")
                question = heading if heading.endswith(("?", "？")) else None
            elif question and block.text.strip():
                answers.setdefault(question, []).append(block.text)
    return {question: "\n\n".join(parts) for question, parts in answers.items()}


def embedding_server():
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    from tests.support.helpers import WebApp

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)

    def embed(text):
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        return session.run(None, inputs)[0][0].mean(axis=0).tolist()

    async def answer(request):
        texts = enumerate((await request.json())["input"])
        return web.json_response({"data": [{"index": n, "embedding": embed(t)} for n, t in texts]})

    app = web.Application()
    app.router.add_post("/v1/embeddings", answer)
    return WebApp(app)


def upload(workspace, name, answers):
    """As indexing does, but with no child process for each of these many small files."""
    from memory.knowledge import indexing, parsing
    from monstrum.core import leases
    from resources.models import Resource

    base = Resource.objects.create(workspace=workspace, name=name, type="knowledge")
    for question, answer in answers.items():
        pieces = parsing.parse("text", answer.encode()).passages
        made = base.documents.create(name=question, edition=1, passage_count=len(pieces))
        indexing.insert(leases.claim(base.documents.all(), made.pk), pieces, 0, len(pieces))
    return base


def main(folder):
    with scratch_database() as workspace:
        from memory.knowledge.indexing import shelf_of
        from memory.knowledge.resource import find
        from memory.models import Passage
        from memory.retrieval import embedding
        from monstrum.core import loop
        from tests.support.cast import apply

        server = embedding_server()
        provider = {"name": "local", "kind": "openai-compatible", "base_url": f"{server.url}/v1"}
        apply({"providers": [provider], "embeddings": {"provider": "local", "model": MODEL}})
        print("| Set | Questions | Passages | Keywords | Embeddings | Fused |\n" + "|---" * 6 + "|")
        for name, (pattern, english) in FAQS.items():
            answers = questions_in(Path(folder, "usr/share/doc").glob(pattern))
            base = upload(workspace, name, answers)
            if english:
                loop.call(embedding.catch_up(str(workspace.pk)))
            hits = []
            for question in answers:
                ways = [(question, [])]
                if english:
                    shelves = [shelf_of(base.pk)]
                    near = loop.call(embedding.near(Passage, shelves, question, workspace.pk))
                    assert near, "The embedding model did not answer."
                    ways += [("", near), (question, near)]
                found = [[p.document.name for p in find(base, *way, limit=5)] for way in ways]
                hits.append([question in names for names in found])
            cells = [*(f"{share:.1%}" for share in np.mean(hits, axis=0)), "–", "–"][:3]
            passages = Passage.objects.filter(document__resource=base).count()
            print(f"| {name} | {len(answers)} | {passages} | {' | '.join(cells)} |", flush=True)
        server.close()


if __name__ == "__main__":
    main(sys.argv[1])
