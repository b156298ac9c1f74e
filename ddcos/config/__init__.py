"""The YANG data layer: schema, trees, codecs, edits, validation, and the datastore that protocols share."""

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
