"""The dashboards' source. `python -m deploy.grafana.build` writes them to dashboards/."""

from pathlib import Path

from deploy.grafana.panels import Panel, figure, graph, listing, page, variable

FOLDER = Path(__file__).with_name("dashboards")

_POD = 'fabric_pod=~"$pod"'
_PODS = variable("pod", "label_values(ddcos_box_up, fabric_pod)", several=True)
_BOX = 'hostname="$box"'
_LOST, _ON_PURPOSE = 'reason!="discard-route"', 'reason="discard-route"'
_END = "{{hostname}}:{{port}} {{host}}"
_EGRESS = (
    "max by (egress_box, egress) (label_replace("
    'label_replace(ddcos_box_up, "egress_box", "$1", "box", "(.*)"), "egress", "$1", "hostname", "(.*)") ^ 0)'
)
"""1 for each box, to join a VOQ's `egress_box` with its host name, which the ingress box does not know."""


def _rate(metric: str, labels: str = "") -> str:
    return f"rate({metric}{{{labels}}}[$__rate_interval])"


def _worst(series: str, pick: str = "topk") -> str:
    """The same ten lines for the whole time range; a plain `topk` would pick anew at every step."""
    extreme = "max" if pick == "topk" else "min"
    return f"({series}) and {pick}(10, {extreme}_over_time(({series})[$__range:$__interval] @ end()))"


def overview() -> str:
    # Every replica reports the whole fabric, so its series are merged with `max` before they are summed.
    boxes = "max by (hostname) (ddcos_box_up)"
    ncp_capacity = 'max by (hostname, fabric_pod) (ddcos_box_capacity_ratio{role="ncp"})'
    glance = [
        figure("Alarms", "One for each root cause.", "max(ddcos_alarms)", green=None, red=1),
        figure("Boxes silent", "Boxes that no replica hears.", f"sum(1 - {boxes})", green=None, red=1),
        figure(
            "Cables out",
            "Fabric cables that are known not to be in service, drained ones included.",
            'max(sum by (instance) (ddcos_fabric_cables{state!~"up|unknown"}))'
            " or 0 * (max(ddcos_box_up) == 1)",
            green=None,
            orange=1,
        ),
        figure(
            "Host ports down",
            "Watched ports with no carrier. Those of a silent box are unknown, and not counted.",
            'max(ddcos_host_ports{state="down"}) and on () max(ddcos_box_up) == 1',
            green=None,
            orange=1,
        ),
        figure(
            "Weakest NCP",
            "The least share of fabric links that any NCP has in service.",
            f"min({ncp_capacity})",
            "percentunit",
            red=None,
            orange=0.5,
            green=1,
        ),
        figure("Delivered", "Traffic to all hosts.", "8 * sum(box:ddcos_port_transmit_bytes:rate1m)", "bps"),
    ]
    faults: list[Panel] = [
        listing(
            "What is wrong?",
            "Active alarms.",
            "topk(200, max by (kind, where, host, nic) (ddcos_alarm_active))",
        ),
        graph(
            "Since when?",
            "Active alarms by kind.",
            "none",
            {"{{kind}}": "count by (kind) (max by (kind, resource) (ddcos_alarm_active))"},
        ),
    ]
    hosts: list[Panel] = [
        listing(
            "Which hosts have no carrier?",
            "Up to 200 watched ports that are down or shut.",
            "topk(200, max by (host, nic, hostname, port) (ddcos_host_port_up) == 0)",
        ),
        graph(
            "How many host ports are not up?",
            "By state. `unknown` is neither up nor down.",
            "none",
            {"{{state}}": 'max by (state) (ddcos_host_ports{state!="up"})'},
        ),
        listing(
            "Which host cables have errors?",
            "Uncorrectable codewords a second.",
            "topk(20, max by (host, nic, hostname, port) (port:ddcos_port_fec_uncorrectable:rate1m))",
            "errors",
            "cps",
        ),
    ]
    traffic = [
        graph(
            "How much traffic do hosts send and get?",
            "By pod.",
            "bps",
            {
                "pod {{fabric_pod}} sends": "8 * sum by (fabric_pod) (box:ddcos_port_receive_bytes:rate1m)",
                "pod {{fabric_pod}} gets": "8 * sum by (fabric_pod) (box:ddcos_port_transmit_bytes:rate1m)",
            },
        ),
        graph(
            "Is anything being lost?",
            "Packets and cells that chips discard, by reason. Discard routes are left out.",
            "pps",
            {"{{reason}}": f"sum by (reason) ({_rate('ddcos_chip_drops_total', _LOST)}) > 0"},
        ),
    ]
    reserve = [
        graph(
            "Is there capacity to spare?",
            "The weakest NCP of each pod, and the intent's min-capacity.",
            "percentunit",
            {
                "pod {{fabric_pod}}": f"min by (fabric_pod) ({ncp_capacity})",
                "floor": "max(ddcos_fabric_min_capacity_ratio)",
            },
        ),
        graph(
            "Are the chips' tables filling up?",
            "The fullest box for each table.",
            "percentunit",
            {"{{table}}": "max by (table) (ddcos_table_used_entries / (ddcos_table_limit_entries > 0))"},
        ),
    ]
    routing = [
        graph(
            "Are the routers there?",
            "BGP sessions that are not established, and next hops that do not answer.",
            "none",
            {
                "sessions down": "sum(1 - ddcos_bgp_session_up)",
                "next hops down": "sum(1 - ddcos_next_hop_up)",
            },
        ),
        graph(
            "How many routes do peers give?",
            "Imported prefixes, for the ten peers with the most.",
            "none",
            {"{{hostname}}:{{port}} {{peer}}": _worst("ddcos_bgp_accepted_prefixes")},
        ),
        graph(
            "What do discard routes drop?",
            "On purpose: `drop` routes, unused parts of announced prefixes, and traffic between tenants.",
            "pps",
            {"dropped": f"sum({_rate('ddcos_chip_drops_total', _ON_PURPOSE)})"},
        ),
    ]
    return page(
        "overview", "Overview", "Is the fabric healthy?", [glance, faults, hosts, traffic, routing, reserve]
    )


def links() -> str:
    out: list[Panel] = [
        graph(
            "How many cables are out of service?",
            "In the whole fabric, by state.",
            "none",
            {"{{state}}": 'max by (state) (ddcos_fabric_cables{state!="up"})'},
        ),
        listing(
            "Which links?",
            "Up to 200 link ends that are out of service.",
            f"topk(200, max by (hostname, port, state) (ddcos_fabric_link_out_of_service{{{_POD}}}))",
        ),
        listing(
            "Which boxes are short of links?",
            "The 20 with the least share in service.",
            f"bottomk(20, max by (hostname) (ddcos_box_capacity_ratio{{{_POD}}}) < 1)",
            "in service",
            "percentunit",
        ),
    ]
    errors = [
        graph(
            "Which links corrupt cells?",
            "CRC errors a second at the ten worst receiving ends.",
            "cps",
            {_END: _worst(f"link:ddcos_fabric_link_crc_errors:rate1m{{{_POD}}}")},
        ),
        graph(
            "Where does FEC fail?",
            "Uncorrectable codewords a second at the ten worst receiving ends.",
            "cps",
            {_END: _worst(f"link:ddcos_fabric_link_fec_uncorrectable:rate1m{{{_POD}}}")},
        ),
    ]
    suspects = [
        listing(
            "Which links flap?",
            "Changes of state in ten minutes. A flap between two scrapes is not seen.",
            f"topk(20, max by (hostname, port) (link:ddcos_fabric_link_up:changes10m{{{_POD}}}))",
            "changes",
        ),
        listing(
            "Which optics get the least light?",
            "Among links in service.",
            f"bottomk(20, min by (hostname, port) (link:ddcos_optic_receive_power_dbm:bottom20{{{_POD}}}))",
            "received",
            "dBm",
        ),
    ]
    sent = f'box:ddcos_fabric_link_transmit_bytes:rate1m{{role="ncf", {_POD}}}'
    spread = {
        f"{name} NCF of pod {{{{fabric_pod}}}}": f"8 * {extreme} by (fabric_pod) ({sent})"
        for name, extreme in (("busiest", "max"), ("idlest", "min"))
    }
    spray = [graph("Is the spray even?", "A pod's two lines part when an NCF has lost links.", "bps", spread)]
    return page("links", "Fabric links", "Which cable needs a visit?", [out, errors, suspects, spray], _PODS)


def congestion() -> str:
    def paused(direction: str) -> dict[str, str]:
        return {_END: _worst(f'port:ddcos_pfc_pause_seconds:rate1m{{direction="{direction}", {_POD}}}')}

    def by_class(metric: str) -> dict[str, str]:
        return {"class {{class}}": f"sum by (class) ({_rate(metric, _POD)})"}

    peaks = f"ddcos_worst_voq_watermark_bytes{{{_POD}}} > 0"
    peaks = f"({peaks}) * on (egress_box) group_left (egress) {_EGRESS}"
    queues: list[Panel] = [
        graph(
            "Which ports is traffic queued for?",
            "The deepest VOQ for each of the ten worst egress ports. The pod is that of the ingress NCP.",
            "bytes",
            {"{{egress}}:{{egress_port}}": _worst(f"max by (egress, egress_port) ({peaks})")},
        ),
        listing(
            "Who is waiting?",
            "The 20 deepest VOQs. Many boxes waiting for one port is an incast, or a host that pauses.",
            f"topk(20, max by (hostname, egress, egress_port, class) ({peaks}))",
            "peak",
            "bytes",
        ),
    ]
    pfc = [
        graph(
            "Which hosts pause the fabric?",
            "The share of time. A slow or stuck NIC: the cause of the queue for its port.",
            "percentunit",
            paused("received"),
        ),
        graph(
            "Which hosts does the fabric hold back?",
            "The share of time. These are victims or senders of congestion elsewhere.",
            "percentunit",
            paused("sent"),
        ),
    ]
    signals = [
        graph("Is ECN marking?", "Packets marked CE.", "pps", by_class("ddcos_voq_ecn_marks_total")),
        graph("Do VOQs drop?", "A lossless class should not.", "pps", by_class("ddcos_voq_drops_total")),
        graph(
            "How much is queued?",
            "In all VOQs together.",
            "bytes",
            {"class {{class}}": f"sum by (class) (ddcos_voq_depth_bytes{{{_POD}}})"},
        ),
    ]
    hosts: list[Panel] = [
        graph(
            "Which ports are full?",
            "Traffic to the host as a share of the port's speed, for the ten busiest.",
            "percentunit",
            {_END: _worst(f"port:ddcos_port_transmit_ratio:top20{{{_POD}}}")},
        ),
        listing(
            "Who sends RoCE with the wrong DSCP?",
            "RoCE in a lossy class. `ddcos host-config` prints the right settings.",
            "topk(20, max by (host, hostname, port)"
            f" (port:ddcos_port_roce_in_lossy_packets:rate1m{{{_POD}}}))",
            "packets",
            "pps",
        ),
    ]
    return page("congestion", "Congestion", "Why is a job slow?", [queues, pfc, signals, hosts], _PODS)


def box() -> str:
    def busiest(metric: str) -> dict[str, str]:
        return {"{{port}}": _worst(f"8 * {_rate(metric, _BOX)} > 0")}

    sent = f"8 * {_rate('ddcos_fabric_link_transmit_bytes_total', _BOX)}"
    in_service = f"({sent}) and on (port) ddcos_fabric_link_up{{{_BOX}}} == 1"
    glance = [
        figure("Answering", "Whether it is scraped.", f"max(up{{{_BOX}}})", "bool_yes_no", red=None, green=1),
        figure("Links out", "Planned fabric links.", _failed("ddcos_fabric_link_up"), green=None, orange=1),
        figure("Host ports up", "NCPs only.", f"sum(ddcos_port_up{{{_BOX}}})").no_value("–"),
        figure("Fans failed", "Of its own.", _failed("ddcos_fan_ok"), green=None, red=1),
        figure("Supplies failed", "Power supplies.", _failed("ddcos_psu_ok"), green=None, red=1),
        figure("Power", "Of all supplies.", f"sum(ddcos_psu_power_watts{{{_BOX}}})", "watt"),
    ]
    about = [
        listing(
            "What is it?", "As it says.", f"max by (platform, serial, version) (ddcos_box_info{{{_BOX}}})"
        ),
        listing(
            "What has it raised?",
            "Its own alarms.",
            f"max by (kind, resource) (ddcos_box_alarm_active{{{_BOX}}})",
        ),
        listing(
            "How full are its tables?",
            "Entries used over the chip's limit.",
            f"max by (table) (ddcos_table_used_entries{{{_BOX}}} / (ddcos_table_limit_entries > 0))",
            "used",
            "percentunit",
        ),
    ]
    hosts = [
        graph("Which hosts send most?", "Ten ports.", "bps", busiest("ddcos_port_receive_bytes_total")),
        graph("Which hosts get most?", "Ten ports.", "bps", busiest("ddcos_port_transmit_bytes_total")),
        graph(
            "Which ports pause?",
            "The share of time: `sent` pauses the host, `received` the NCP.",
            "percentunit",
            {"{{port}} {{direction}}": _worst(f"port:ddcos_pfc_pause_seconds:rate1m{{{_BOX}}}")},
        ),
    ]
    fabric = [
        graph(
            "Do its links share the load?",
            "Sent on the links in service.",
            "bps",
            {"busiest": f"max({in_service})", "idlest": f"min({in_service})"},
        ),
        graph(
            "Which links corrupt cells?",
            "CRC errors a second.",
            "cps",
            {"{{port}}": _worst(f"link:ddcos_fabric_link_crc_errors:rate1m{{{_BOX}}}")},
        ),
        graph(
            "What does it discard?",
            "By reason.",
            "pps",
            {"{{reason}}": _rate("ddcos_chip_drops_total", _BOX) + " > 0"},
        ),
    ]
    parts = [
        graph(
            "How much light do its optics get?",
            "The ten dimmest.",
            "dBm",
            {"{{port}}": _worst(f"ddcos_optic_receive_power_dbm{{{_BOX}}}", "bottomk")},
        ),
        graph(
            "Is it hot?",
            "Its hottest optic.",
            "celsius",
            {"optic": f"max(ddcos_optic_temperature_celsius{{{_BOX}}})"},
        ),
        graph(
            "Is its agent busy?",
            "A settled fabric writes nothing to the chip.",
            "ops",
            {
                "table writes": _rate("ddcos_agent_table_writes_total", _BOX),
                "refused writes": _rate("ddcos_agent_write_failures_total", _BOX),
                "messages received": _rate("ddcos_agent_messages_received_total", _BOX),
            },
        ),
    ]
    boxes = variable("box", 'label_values(up{job="ddcos-box"}, hostname)', several=False)
    return page("box", "One box", "What is this box doing?", [glance, about, hosts, fabric, parts], boxes)


def job() -> str:
    own = 'job_id="$job"'
    ports = f"max by (box, port) (ddcos_job_port_info{{{own}}})"
    ncps = f"max by (box) (ddcos_job_port_info{{{own}}})"
    alarms = f"max by (kind, resource) (ddcos_job_alarm_active{{{own}}})"

    def its(series: str) -> str:
        """The series of the job's ports, while it had them."""
        return f"({series}) and on (box, port) {ports}"

    def paused(direction: str) -> dict[str, str]:
        return {_END: _worst(its(f'port:ddcos_pfc_pause_seconds:rate1m{{direction="{direction}"}}'))}

    capacity = f"max by (box, hostname) (ddcos_box_capacity_ratio) and on (box) {ncps}"
    carrier = its("max by (box, port) (ddcos_host_port_up)")
    glance = [
        figure("NICs", "Of all its servers.", f"count({ports})"),
        figure("NICs down", "With no carrier.", f"sum(1 - ({carrier}))", green=None, red=1),
        figure("Alarms", "That touch it.", f"count({alarms}) or 0 * count({ports})", green=None, red=1),
        figure(
            "Weakest NCP",
            "The least share of fabric links that one of its NCPs has in service.",
            f"min({capacity})",
            "percentunit",
            red=None,
            orange=0.5,
            green=1,
        ),
    ]
    traffic = [
        graph(
            "How much does it send and get?",
            "Over all its NICs.",
            "bps",
            {
                "sends": f"8 * sum({its(_rate('ddcos_port_receive_bytes_total'))})",
                "gets": f"8 * sum({its(_rate('ddcos_port_transmit_bytes_total'))})",
            },
        ),
        graph("Which alarms touched it?", "1 while each stood.", "none", {"{{kind}} {{resource}}": alarms}),
    ]
    pfc = [
        graph("Which of its hosts pause?", "The share of time.", "percentunit", paused("received")),
        graph("Which of its hosts are held back?", "The share of time.", "percentunit", paused("sent")),
    ]
    faults = [
        graph(
            "Which of its cables have errors?",
            "Uncorrectable codewords a second.",
            "cps",
            {_END: _worst(its("port:ddcos_port_fec_uncorrectable:rate1m"))},
        ),
        graph(
            "Do its NCPs have their capacity?",
            "The share of fabric links in service, for the ten weakest.",
            "percentunit",
            {"{{hostname}}": _worst(capacity, "bottomk")},
        ),
    ]
    jobs = variable("job", "label_values(ddcos_job_info, job_id)", several=False)
    return page("job", "One job", "Is the network slowing this job?", [glance, traffic, pfc, faults], jobs)


def _failed(metric: str) -> str:
    return f"sum(1 - {metric}{{{_BOX}}})"


def controller() -> str:
    job = 'job="ddcos-controller"'

    def each(expr: str) -> dict[str, str]:
        return {"{{instance}}": expr}

    glance = [
        figure(
            "Leaders", "There should be one.", "sum(ddcos_controller_leader)", red=None, green=1, orange=2
        ),
        figure("Replicas down", "That Prometheus cannot scrape.", f"sum(1 - up{{{job}}})", green=None, red=1),
        figure(
            "Store reached",
            "By every replica that answers.",
            "min(ddcos_controller_store_up)",
            "bool_yes_no",
            red=None,
            green=1,
        ),
        figure("Revision", "Of the intent.", "max(ddcos_intent_revision)"),
        figure("Change pending", "Not yet confirmed.", "max(ddcos_rollout_pending)", "bool_yes_no"),
        figure("Boxes behind", "Yet to catch up.", "max(ddcos_rollout_lagging_boxes)", green=None, orange=1),
    ]
    change = [
        graph("Who leads?", "1 for the leader.", "none", each("ddcos_controller_leader")),
        graph("When did the intent change?", "Its revision.", "none", each("ddcos_intent_revision")),
    ]
    collector = [
        graph(
            "How many boxes does each hear?",
            "Each collects for itself.",
            "none",
            each("sum by (instance) (ddcos_box_up)"),
        ),
        graph(
            "Is telemetry arriving?", "Leaves a second.", "cps", each(_rate("ddcos_collector_leaves_total"))
        ),
        graph(
            "Do streams break?", "gNMI streams a second.", "cps", each(_rate("ddcos_collector_breaks_total"))
        ),
    ]
    load = [
        graph(
            "Is it keeping up?",
            "CPU, as a share of the one core that it can use.",
            "percentunit",
            each(_rate("process_cpu_seconds_total", job)),
        ),
        graph("Is its memory flat?", "Resident.", "bytes", each(f"process_resident_memory_bytes{{{job}}}")),
        graph(
            "Do boxes answer scrapes in time?",
            "The slowest of each role.",
            "s",
            {"{{role}}": 'max by (role) (scrape_duration_seconds{job="ddcos-box"})'},
        ),
    ]
    question = "Can I make a change, and trust what I see?"
    return page("controller", "Controller", question, [glance, change, collector, load])


def documents() -> dict[str, str]:
    """Each file's name and text."""
    pages = (overview, links, congestion, box, job, controller)
    return {f"{make.__name__}.json": make() for make in pages}


if __name__ == "__main__":
    for name, text in documents().items():
        (FOLDER / name).write_text(text)
