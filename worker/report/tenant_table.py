"""For the terminal: where each tenant stands."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from worker.engine.status import TenantStatus
from worker.report.preview import plain

_HEADINGS = ("Seen", "Warm", "Alerts", "Unanswered", "Found", "Fit", "Age", "Probability")


def show(tenants: Sequence[TenantStatus]) -> None:
    console = Console(highlight=False)
    if not tenants:
        console.print("No tenant is in the log yet. Send transactions, and run a worker to take them in.")
        return
    columns = (Column(heading, justify="right", overflow="fold") for heading in _HEADINGS)
    table = Table(Column("Tenant", overflow="fold"), *columns, box=box.SIMPLE_HEAD, padding=0)
    for tenant in tenants:
        table.add_row(*map(plain, _cells(tenant)))
    console.print(table)
    for tenant in tenants:
        if tenant.turned_away:
            lack = f"{tenant.turned_away:,} at review.certain or above were turned away under review.per_day."
            console.print(plain(f"{tenant.tenant}: {lack}"), soft_wrap=True)
        if tenant.advice:
            console.print(plain(f"{tenant.tenant} ({tenant.reason}): {tenant.advice}"), soft_wrap=True)


def _cells(tenant: TenantStatus) -> tuple[str, ...]:
    return (
        tenant.tenant,
        f"{tenant.transactions:,}",
        f"{int(tenant.warm_up * 100)}%",
        "-" if tenant.alert_share is None else f"{tenant.alert_share:.2%}",
        f"{tenant.unanswered:,}",
        "-" if tenant.found is None else f"{tenant.found:.0%}",
        (tenant.method or "-") + ("+baseline" if tenant.baseline else "+ranker" if tenant.ranker else ""),
        "-" if tenant.fit_age is None else f"{tenant.fit_age / 3600:,.1f}h",
        tenant.reason or "yes" + ", drifting" * bool(tenant.drift) + ", reshaping" * bool(tenant.next_shape),
    )
