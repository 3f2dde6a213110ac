name: pipeline
profile: pipeline
flags: {send_anonymous_usage_stats: false}
