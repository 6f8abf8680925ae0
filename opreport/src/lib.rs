//! Tools that read samples: opreport, opannotate, opgprof and oparchive.
