"""Keys: a device, a category, and the identifiers and categories that a tenant declares."""

from numpy import uint64 as u64

from worker.features.aggregates import Record, Tables, age, judged, learn_amount, novelty, ratio
from worker.numeric import Array, inner
from worker.numeric.table import upsert

MEASURES = ("novelty", "accounts", "traffic", "amount_over", "productive", "productive_share")
NOVELTY, ACCOUNTS, TRAFFIC, AMOUNT_OVER, PRODUCTIVE, SHARE = range(len(MEASURES))


@inner
def learn_key(
    tables: Tables, value: u64, event: Record, mean: float, traffic: float, columns: Array, out: Array
) -> None:
    """Learn the event's `value` of a key. `mean` and `traffic` are the tenant's.

    `columns` says where in `out` each of MEASURES goes. At -1, neither it nor the next is kept.
    """
    parties, party_index, flows, flow_index, links, link_index = tables
    party = parties[upsert(parties, party_index, value)]
    late = age(party, event)[1]
    if columns[NOVELTY] >= 0:
        out[columns[NOVELTY]] = novelty(links, link_index, party, event, late)
        out[columns[ACCOUNTS]] = party.links_month
    if columns[TRAFFIC] >= 0:
        usual, count = learn_amount(flows, flow_index, value, event, mean)
        out[columns[TRAFFIC]] = 100 * count / (traffic + 1)
        out[columns[AMOUNT_OVER]] = ratio(abs(event.amount), usual)
    out[columns[PRODUCTIVE]], out[columns[SHARE]] = judged(party)
