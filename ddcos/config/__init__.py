"""The YANG data layer: schema, trees, codecs, edits, validation, and the datastore that protocols share.

A tree is nested mappings with RFC 7951's member names, and a list maps key tuples to entries. Trees are
never changed in place, and versions share the subtrees that they have in common.

All of YANG 1.1's types and constraints are enforced. A feature is off unless it is named. Read-only users
are not shown nodes marked `nacm:default-deny-all`, and errors never repeat their values. Loading refuses
these, so remove one from an imported module with `deviate not-supported`:

- `action`, and `notification` inside data
- `anydata` and `anyxml` in configuration
- schema mount, and `deref()` in a leafref's path
- two revisions of one imported module

After an edit, only the changed nodes and the constraints that read them are checked. These cost more:

- A `must` or `when` that reads outside its list entry is checked for every entry when that changes.
- An `instance-identifier` that requires an instance is checked after every edit.
- The first commit after a restart or a revert validates everything.
"""

from ddcos.config.codec.json_codec import from_json, to_json
from ddcos.config.codec.parsing import MAX_DEPTH, parse_json, parse_xml
from ddcos.config.codec.xml_edits import edits_from_xml
from ddcos.config.codec.xml_reader import from_xml
from ddcos.config.codec.xml_writer import changes_to_xml, to_xml
from ddcos.config.data.changes import NodeChange, diff
from ddcos.config.data.editing import Edit, Op, apply_edits
from ddcos.config.data.errors import DataError, SchemaError
from ddcos.config.data.path_reader import parse_path
from ddcos.config.data.paths import format_path, xml_path
from ddcos.config.data.selection import Selection
from ddcos.config.data.tree import EMPTY, Key, Path, Segment, Tree, Value, get
from ddcos.config.data.views import Defaults, add_defaults, hide_secrets, merge, select
from ddcos.config.data.write_only import concealed, revealed, write_only
from ddcos.config.datastore.datastore import Datastore
from ddcos.config.datastore.events import (
    CandidateAbandoned,
    Commit,
    Confirm,
    ConfirmEvent,
    Content,
    DatastoreId,
    Event,
    Notification,
    Refusal,
    StateChanged,
    Writer,
)
from ddcos.config.schema.loading import load_schema
from ddcos.config.schema.nodes import Module, Node, NodeKind, Schema
from ddcos.config.validation.whole import validate
from ddcos.config.xpath.filters import xpath_filter, xpath_matches, xpath_paths
