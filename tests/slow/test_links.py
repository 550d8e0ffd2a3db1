"""Follow every link of the page."""

from web.conftest import back_end, bank, client, example, rule, serve, url  # noqa: F401
from web.test_pages import PLACES, on_each_back_end, tags


@on_each_back_end
def test_every_link_leads_to_a_page_and_a_place_on_it(client, example, rule):  # noqa: F811
    waiting, pages = {client.base_url.path}, {}
    while waiting:
        path, _, anchor = waiting.pop().partition("#")
        is_new = path not in pages
        if is_new:
            response = client.get(client.base_url.join(path))
            assert response.status_code == 200, path
            pages[path] = [attributes for _, attributes in tags(response)]
        assert not anchor or anchor in {tag.get("id") for tag in pages[path]}, (path, anchor)
        if is_new and "?" not in path:  # or every page would come again for each filter
            links = {tag.get(key) for tag in pages[path] for key in ("href", "data-peek")}
            waiting |= {link for link in links if link and link[0] == "/"}
    assert {path.split("/")[2] for path in pages} >= {*PLACES, "show", "peek", "forget"}
