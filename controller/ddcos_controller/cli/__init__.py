"""The catalogue of operator commands, which use only the REST API."""

from ddcos.cli.catalogue import Command

_CLI = "ddcos_controller.cli"

COMMANDS: tuple[Command, ...] = (
    Command("status", f"{_CLI}.status:status", "Observe", "Show the fabric's health on one screen"),
    Command("show", f"{_CLI}.show:show", "Observe", "List boxes, ports, links, tables, queues or alarms"),
    Command("log", f"{_CLI}.logs:log", "Observe", "List the events that a box has recorded"),
    Command("verify", f"{_CLI}.proof:verify", "Observe", "Prove who reaches whom, from the chips"),
    Command("trace", f"{_CLI}.proof:trace", "Observe", "Follow one pair through the chips' tables"),
    Command("diagnose", f"{_CLI}.explain:diagnose", "Observe", "Say why traffic was slow, with evidence"),
    Command("host-config", f"{_CLI}.hosts:host_config", "Observe", "Print a host's NIC and NCCL settings"),
    Command("diff", f"{_CLI}.change:diff", "Change", "Show what an intent would change and disrupt"),
    Command("apply", f"{_CLI}.change:apply", "Change", "Apply an intent to all affected boxes, or none"),
    Command("confirm", f"{_CLI}.change:confirm", "Change", "Keep or cancel the pending revision"),
    Command("history", f"{_CLI}.change:history", "Change", "List the revisions"),
    Command("rollback", f"{_CLI}.change:rollback", "Change", "Apply an earlier revision again"),
    Command("intent", f"{_CLI}.change:intent", "Change", "Print the running intent"),
    Command("port", f"{_CLI}.edits:port", "Change", "Change a port's settings"),
    Command("tenant", f"{_CLI}.edits:tenant", "Change", "List, set and remove tenants"),
    Command("route", f"{_CLI}.edits:route", "Change", "List, set and remove static routes"),
    Command("secret", f"{_CLI}.named_secrets:secret", "Change", "Set the secrets that the intent names"),
    Command("drift", f"{_CLI}.records:drift", "Change", "Find direct edits of what the intent manages"),
    Command("audit", f"{_CLI}.records:audit", "Change", "List who did what, and when"),
    Command("jobs", f"{_CLI}.records:jobs", "Change", "List the controller's running and recent work"),
    Command("allocation", f"{_CLI}.allocations:allocation", "Jobs", "Record and isolate a scheduler's jobs"),
    Command("drain", f"{_CLI}.drain:drain", "Maintain", "Take boxes or links out of service"),
    Command("undrain", f"{_CLI}.drain:undrain", "Maintain", "Put boxes or links back in service"),
    Command("restart", f"{_CLI}.restart:restart", "Maintain", "Restart boxes in waves"),
    Command("upgrade", f"{_CLI}.upgrade:upgrade", "Maintain", "Install a release on boxes, in waves"),
    Command("cables", f"{_CLI}.cables:cables", "Maintain", "Check the cabling, or export the cable list"),
    Command("ztp", f"{_CLI}.ztp:ztp", "Maintain", "Provision blank boxes by their serials"),
    Command("replace", f"{_CLI}.replace:replace", "Maintain", "Give a box's identity to a new box"),
    Command("backup", f"{_CLI}.backup:backup", "Maintain", "Save the controller's state in a file"),
    Command("restore", f"{_CLI}.backup:restore", "Maintain", "Fill an empty controller from a backup"),
    Command("support-bundle", f"{_CLI}.logs:support_bundle", "Maintain", "Gather logs and state in a file"),
    Command("token", f"{_CLI}.tokens:token", "Maintain", "Make, list and revoke API tokens"),
    Command("certificates", f"{_CLI}.certificates:certificates", "Maintain", "List when certificates expire"),
    Command("rotate-key", f"{_CLI}.change:rotate_key", "Maintain", "Replace the fabric key without loss"),
    Command("controller", f"{_CLI}.daemon:controller", "Daemons", "Run the controller"),
)
