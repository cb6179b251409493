from pages import PAGES, blocks_of, check_snippets, snippets_of


def test_the_manuals_code_with_pytorch_runs(own_server, tmp_path):
    blocks = [block for page in PAGES for block in blocks_of(page) if "import torch" in block.text]
    snippets = [snippet for block in blocks for snippet in snippets_of(block)]
    assert snippets
    check_snippets("python", snippets, tmp_path, {}, {"STEPWELL_SERVER": own_server.address})
