"""The YANG data layer and datastore."""
