"""Variants, plans that extend others, and arms that are pointed at a study's own."""

import pytest

from gridbench.engine import InputError, load_plan, shipped_plans
from gridbench.engine.experiments.registration import content_of, hash_of
from gridbench.engine.experiments.validation import set_up
from tests.small_plans import fleet, plan

WIDER = {"wider": {"arms": {"wide": {"model": "manual_heuristic", "spread": 8}}, "fleet": {"series": 3}}}


def hashed(*arguments):
    return hash_of(content_of(load_plan(*arguments)))


def test_a_variant_counts_only_when_it_is_selected():
    assert hashed(plan(variants=WIDER)) == hashed(plan())
    by_hand = plan(arms=plan()["arms"] | WIDER["wider"]["arms"], fleet=plan()["fleet"] | {"series": 3})
    assert hashed(plan(variants=WIDER), "wider") == hashed(by_hand) != hashed(plan())
    assert hashed(plan(variants=WIDER, variant="wider")) == hashed(by_hand)
    assert load_plan(load_plan(plan(variants=WIDER)), "wider").name == "001-widths (wider)"


def test_choices_replace_those_of_a_loaded_plan():
    loaded = load_plan(plan(variants=WIDER | {"same": {}}), "wider", {"plain": "gam"})
    assert load_plan(loaded, "wider").name == loaded.name
    assert hashed(loaded, "same") == hashed(plan(), None, {"plain": "gam"})


def test_a_plan_takes_its_data_and_rows_from_the_one_that_it_extends():
    parent = load_plan("124").settings
    own = load_plan(plan(extends="124", fleet={"series": 9})).settings
    assert own.fleet == parent.fleet | {"series": 9} and own.rows == parent.rows
    assert set(own.arms) == {"plain", "wide"} and not own.tuning and not own.pilot


def test_an_arm_can_be_pointed_at_another():
    pointed = load_plan("adoption-rule", arms={"candidate": "gam", "incumbent": "incumbent"})
    assert pointed.settings.arms == {"candidate": {"model": "gam"}}
    assert pointed.name == "adoption-rule (candidate=gam, incumbent=incumbent)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((plan(variants=WIDER), "widr"), "variant: no variant is called 'widr'; did you mean 'wider'"),
        ((plan(), "published"), "variant: no variant is called 'published'; there are none"),
        ((plan(variants=["wider"]),), "variants: write a table"),
        (("adoption-rule", None, {"model": "gam"}), "the plan has no arm 'model'"),
        (("adoption-rule", None, {"candidate": "incumbent"}), "'incumbent' is also an arm of the plan"),
        ((plan(extends="999"),), "extends: 999: no such file"),
        ((plan(), None, {"plane": "gam"}), "arms: the plan has no arm 'plane' to replace; did you mean"),
        ((plan(slices={"cold": {"of": "temperature"}}),), "slices.cold: give one of lowest and highest"),
        ((plan(slices={"cold": {"of": "wind", "lowest": 0.1}}),), "slices.cold.of: "),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        load_plan(*arguments)


def test_each_number_belongs_to_one_shipped_plan():
    numbers = [each.name.partition("-")[0] for each in shipped_plans() if each.name[0].isdecimal()]
    assert len(numbers) == len(set(numbers))


@pytest.mark.parametrize("number", ["024", "032", "036", "086"])
def test_a_published_variant_gives_every_arm_a_booster_for_each_level(number):
    published = load_plan(number, "published")
    fewer_needs = {**published.tables, "needs": {}, "rows": {}}
    setup = set_up(load_plan(fewer_needs), fleet(), {})[1]
    boosters = [setup.arm(name).unrefined for name in published.settings.arms]
    assert {(each.quantiles, each.leads, each.schedule) for each in boosters} == {
        ("per_level", "all", "monthly")
    }
