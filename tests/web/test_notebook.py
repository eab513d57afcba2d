from playwright.sync_api import expect

import outlierd
from monitor.demo import Fault, Simulation


def test_a_replay_shows_its_report_in_a_notebook_and_its_links_stay_there(page, tmp_path):
    samples = Simulation(2, faults=[Fault("runaway", 0, 350, 30)]).samples(0, 400)
    found = outlierd.replay({"timestamp": at, "host": host, **values} for at, host, values in samples)
    (notebook := tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{found._repr_html_()}", "utf-8")
    page.goto(notebook.as_uri())
    output = page.frame_locator("iframe")
    output.get_by_role("searchbox").fill("web")
    expect(output.locator(".host-row b")).to_have_text(["web-01"])
    output.locator(".incident-row").click()
    expect(output.locator(".story tbody th").first).to_have_text("cpu")
    assert page.url == notebook.as_uri()

    found.report.write(str(tmp_path / "report.html"))
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".incident-row")).to_have_count(1)
