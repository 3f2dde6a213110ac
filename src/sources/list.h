// The sources: the name that a model gives, and the function that makes it. Whoever includes this
// defines the macro, so it has no include guard.
SILT_SOURCE("CDC", MakeCdc)
SILT_SOURCE("CHANGES", MakeChanges)
SILT_SOURCE("FILES", MakeFiles)
SILT_SOURCE("KAFKA", MakeKafka)
SILT_SOURCE("KINESIS", MakeKinesis)
SILT_SOURCE("SNAPSHOT", MakeSnapshot)
SILT_SOURCE("STREAM", MakeStream)
SILT_SOURCE("TABLE", MakeTable)
