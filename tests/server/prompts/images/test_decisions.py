from tests.server.helpers import one_of
from tests.server.pictures import data_url, plain


def picture(colour, height=10):
    return {"type": "input_image", "image_url": data_url(plain(colour, (20, height)))}


def test_the_inputs_images_are_processed_once(client_with, engine, monkeypatch):
    vision, expansions = engine.model.vision, []
    expand = vision.expand
    monkeypatch.setattr(vision, "expand", lambda *given: expansions.append(1) or expand(*given))
    client, shown = (
        client_with(show_options=False),
        [{"role": "user", "content": [picture("red"), picture("blue")]}],
    )
    questions = [one_of("a", "b", instructions=text) for text in ("What is it?", "And its colour?")]
    client.decide(shown, *questions, prior_correction=0)
    assert len(expansions) == 1
    client.decide(shown, questions[1], prior_correction=0)
    *_, beside_another, _, alone = engine.jobs
    assert beside_another == alone
    assert alone.prompt.count(vision.token) == 20


def test_a_questions_image_follows_the_inputs_and_has_a_prior_of_its_own(client_with, engine):
    client, shown = (
        client_with(show_options=False),
        [{"role": "user", "content": [picture("red", 5)]}],
    )

    def passes(colour):
        question = one_of("same", "other", instructions=[picture(colour, 7)])
        return client.decide(shown, question).usage.output_tokens

    assert [passes("blue"), passes("blue"), passes("green")] == [16, 4, 16]
    lengths = [[image.length for image in job.images] for job in engine.jobs[:8:2]]
    assert lengths == [[5, 7], [7], [7], [7]]
