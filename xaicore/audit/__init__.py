"""What audits of tables and of images share: results, statistics, findings, storage."""
