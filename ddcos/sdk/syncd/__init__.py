"""The back end for real chips: SAI objects, sent to SONiC's syncd over Redis."""
