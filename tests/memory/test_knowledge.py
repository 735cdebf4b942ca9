import gzip
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from playwright.sync_api import expect

from bots.history.models import DailyUsage
from memory.knowledge.resource import find
from memory.models import Document, Embedder, Passage, Site
from memory.retrieval import keywords
from monstrum.core import loop, work
from resources.models import Resource
from tests.support.browser import assert_accessible, shot
from tests.support.cast import apply, make_bot
from tests.support.helpers import WebApp, eventually
from tests.support.model import call

URL = "/api/v1/resources/handbook/documents/"


def upload(who, name, data):
    return who.api.post(URL + "upload/", {"file": SimpleUploadedFile(name, data)}, "multipart")


def searched(who, query):
    return who.api.post(URL + "search/", {"query": query}).json()["results"]


def contents(who, query):
    return [passage["content"] for passage in searched(who, query)]


def sections(*texts):
    return "".join(f"# {number}\n\n{text}\n\n" for number, text in enumerate(texts))


def test_a_bound_bot_cites_a_page_that_its_users_can_open(
    owner, teammate, outsider, model, handbook, indexed, pdf
):
    made = upload(owner, "Leave [2027].PDF", pdf("Welcome", "Everyone has thirty vacation days"))
    assert made.status_code == 202 and indexed()["Leave [2027].PDF"].status == "ready"
    link = f"/documents/{made.json()['id']}/"
    teammate.ask(make_bot())
    assert model.tools() == [] and teammate.client.get(link).status_code == 404

    model.script(call("knowledge_search", query="How many days of vacation?"))
    task = teammate.ask(make_bot(bindings=[{"resource": "handbook"}]))
    label, url = re.match(r"Source: \[(.*)\]\((.*)\)\nEveryone has", model.results()[0]).groups()
    assert label == r"Leave \[2027\].PDF, page 2" and task.conversation.tainted
    assert b'id="cited">Everyone has thirty' in teammate.client.get(url).content
    download = teammate.client.get(link + "download/")
    assert download.content.startswith(b"%PDF") and "attachment" in download["Content-Disposition"]
    assert outsider.client.get(link).status_code == outsider.api.get(URL).status_code == 404
    assert teammate.client.post(link + "delete/").status_code == 403
    assert upload(teammate, "a.txt", b"x").status_code == 403


def test_documents_stay_closed_to_someone_whose_bots_cannot_search_them_freely(teammate, model):
    apply({"resources": [{"name": "schedules", "type": "knowledge"}]})
    document = Resource.objects.get().documents.create(name="pay.txt", status="ready")

    def status(**settings):
        make_bot(**settings)
        return teammate.client.get(f"/documents/{document.pk}/").status_code

    assert status(self_scheduling=True) == 404  # Its tools are labelled "schedules" too.
    assert status(bindings=[{"resource": "schedules", "approval": "always"}]) == 404
    assert status(bindings=[{"resource": "schedules", "approval": "when_tainted"}]) == 200
    assert status(status="disabled") == 404


def test_a_new_version_replaces_the_old_only_once_it_is_read(owner, handbook, indexed):
    def put(data):
        upload(owner, "notes.txt", data)
        return indexed()["notes.txt"]

    put(b"The gate code is 1111.")
    failed = put(b"\xff\xfe")
    assert failed.status == "failed" and "previous version is still searched" in failed.note
    assert contents(owner, "gate") == ["The gate code is 1111."]
    upload(owner, "notes.txt", b"The gate code is 2222.")
    document = put(b"The gate code is 3333.")
    assert contents(owner, "gate") == ["The gate code is 3333."] and Passage.objects.count() == 1
    assert owner.api.delete(f"{URL}{document.pk}/").status_code == 204
    assert contents(owner, "gate") == []
    assert "is not one of" in upload(owner, "a.exe", b"x").json()["file"]


def test_indexing_that_was_cut_off_is_picked_up_without_doubles(owner, shelve, indexed):
    document = shelve("a.md", "The gate code is 1111.")
    Document.objects.update(status="indexing", edition=0, lease_until=timezone.now())
    loop.call(work.sweep())
    assert indexed()["a.md"].attempt > document.attempt and Passage.objects.count() == 1
    assert contents(owner, "gate") == ["The gate code is 1111."]


def test_keywords_find_word_forms_chinese_and_japanese_and_no_other_base(handbook, shelve):
    texts = {
        "restarting server": "Restart the servers one by one.",
        "CAFE": "The café opens at nine.",
        "数据库怎么备份？": "每天凌晨备份数据库。",
        "猫": "我养了一只猫。",
        "パスワードを変更するには": "ﾊﾟｽﾜｰﾄﾞは設定画面で変更できます。",
        "nginx 配置": "请先检查nginx的日志。",
        "सर्वर": "सर्वर बंद है",
    }
    shelve("a.md", sections(*texts.values()))
    for query, text in texts.items():
        assert find(handbook, query)[0].content == text
    for query in ('" OR * NEAR(', "' | !x & \\", "\x00\ud800", "the", "", "zz_zz:*", "x" * 5000):
        assert find(handbook, query) == []
    apply({"resources": [{"name": "other", "type": "knowledge"}]})
    near = [*Passage.objects.values_list("pk", flat=True)]
    assert find(Resource.objects.get(name="other"), "café", near) == []


def test_the_best_passage_is_found_behind_many_with_common_words(handbook, shelve, monkeypatch):
    monkeypatch.setattr(keywords, "COMMON", 20)
    monkeypatch.setattr(keywords, "CANDIDATES", 3)
    filler = ["disk", "server"] * 30 + ["quota"] * 8
    shelve("a.md", sections(*filler, "disk server", "disk quota", *filler))
    assert find(handbook, "disk server")[0].content == "disk server"
    assert find(handbook, "disk quota")[0].content == "disk quota"
    assert find(handbook, "disk")[0].content == "disk"


def test_meaning_is_paid_for_and_a_change_of_model_never_mixes_vectors(owner, shelve, embeddings):
    car, doctor = "Park the automobile outside.", "Ask a physician. " + "Rest well. " * 60
    shelve("a.md", sections(car, doctor))
    embeddings.longest = 300
    embeddings.catch_up()
    assert contents(owner, "car") == [car]
    assert sum(DailyUsage.objects.values_list("cost", flat=True)) == 2 * 1_000_000

    embeddings.status = 500
    owner.api.patch("/api/v1/embeddings/", {"model": "wide"})
    embeddings.catch_up()
    state = owner.api.get("/api/v1/embeddings/").json()
    assert (state["embedded"], state["total"]) == (0, 2) and "500" in state["error"]
    assert contents(owner, "automobile") == [car]
    embeddings.status = 200
    assert contents(owner, "car") == []
    owner.api.post("/api/v1/embeddings/again/")
    embeddings.catch_up()
    assert contents(owner, "car") == [car] and contents(owner, "doctor") == [doctor.strip()]
    shelve("b.md", "Book your vacation early.")
    embeddings.catch_up()
    assert contents(owner, "holiday") == ["Book your vacation early."]

    assert owner.api.patch("/api/v1/embeddings/", {"model": ""}).status_code == 400
    assert owner.api.delete("/api/v1/providers/vectors/").status_code == 204
    assert Embedder.objects.get().provider is None and contents(owner, "automobile") == [car]


def html(text):
    body = f"<title>Docs</title><h1 id='a b'>Topic</h1><p>{text}</p>".encode("latin-1")
    return {"body": body, "headers": {"Content-Type": "text/html; charset=iso-8859-1"}}


def sitemap(root, item, *addresses):
    listed = "".join(f"<{item}><loc> {address} </loc></{item}>" for address in addresses)
    return f'<{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{listed}</{root}>'.encode()


@pytest.fixture
def synced(owner, site, indexed):
    def sync():
        config = {"sitemap": f"{site.url}/sitemap.xml"}
        if Resource.objects.exists():
            assert owner.api.post(URL + "sync/").status_code == 202
        else:
            apply({"resources": [{"name": "handbook", "type": "knowledge", "config": config}]})
        eventually(lambda: Site.objects.filter(requested=False).exclude(synced_at=None), 90)
        return {name.removeprefix(site.url): each for name, each in indexed().items()}

    return sync


def test_a_site_is_kept_in_step_and_never_left(owner, site, synced):
    elsewhere = WebApp(site.runner.app.__class__())
    paths = [site.url + path for path in ("/a", "/b", "/c", "/moved", "/gone")]
    site.pages = {
        "/sitemap.xml": {"body": sitemap("sitemapindex", "sitemap", f"{site.url}/1.xml.gz")},
        "/1.xml.gz": {"body": gzip.compress(sitemap("urlset", "url", *paths, elsewhere.url))},
        "/a": html("Crème is served."),
        "/b": html("Bread is baked."),
        "/c": html("Cake is rare."),
        "/moved": {"status": 302, "headers": {"Location": elsewhere.url}},
    }
    first = synced()
    elsewhere.close()
    assert [*first] == ["/a", "/b", "/c", "/moved"] and "not the sitemap's" in first["/moved"].note
    [found] = searched(owner, "creme")
    assert (found["label"], found["url"]) == ("Docs, Topic", f"{site.url}/a#a%20b")

    site.pages["/1.xml.gz"] = {"body": sitemap("urlset", "url", *paths[:2])}
    site.pages["/b"] = {"status": 503}
    second = synced()
    assert [*second] == ["/a", "/b"] and second["/a"].attempt == first["/a"].attempt
    assert contents(owner, "bread cake") == ["Bread is baked."]

    for body, why in (
        (b"<html>", "not an XML sitemap"),
        (sitemap("urlset", "url"), "lists no pages"),
        (gzip.compress(bytes(21 * 2**20)), "unpacks to over"),
    ):
        site.pages["/1.xml.gz"] = {"body": body}
        assert [*synced()] == ["/a", "/b"] and why in Site.objects.get().error
    apply({"resources": [{"name": "handbook", "config": {"sitemap": ""}}]})
    eventually(lambda: not Document.objects.exists())


def test_a_knowledge_base_in_a_browser(owner, embeddings, browse, pdf):
    guide = b"# Runbook\n\n## Deploys\n\nDeploy on Tuesdays.\n\n## Rollback\n\nRun `make rollback`."
    page = browse(owner)
    page.goto("/resources/+new/knowledge/")
    page.get_by_label("Name").fill("handbook")
    page.locator("main form").get_by_role("button").first.click()
    expect(page.get_by_text("No documents yet")).to_be_visible()
    files = {"runbook.md": guide, "scan.pdf": pdf("")}
    page.get_by_label("Files").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    )
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_text("has no text layer")).to_be_visible(timeout=90_000)
    expect(page.get_by_role("row", name="runbook.md")).to_contain_text("Ready", timeout=90_000)
    page.get_by_label("Question").fill("How do we do a rollback?")
    page.get_by_role("button", name="Search", exact=True).click()
    cited = page.get_by_role("link", name="runbook.md, Runbook › Rollback")
    expect(cited).to_be_visible()
    shot(page, "knowledge")
    assert_accessible(page)
    cited.click()
    expect(page.locator("#cited")).to_contain_text("make rollback")
    shot(page, "knowledge-document")
    assert_accessible(page)
    page.goto("/embeddings/")
    embeddings.catch_up()
    expect(page.get_by_text("2 of 2 memories and passages")).to_be_visible()
    shot(page, "embeddings")
    assert_accessible(page)
