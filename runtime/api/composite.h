/* The `run` functions of the table: operations that take more than one ask, or read the store. */
#ifndef STEMMA_API_COMPOSITE_H
#define STEMMA_API_COMPOSITE_H

#include "api/operation.h"

typedef int composite(struct node *node, const struct arguments *arguments, struct buffer *out,
                      struct error *error);

composite metrics_statistics, deploy_source, grant_whoami;
composite deploy_files, deploy_versions, deploy_rollback;
composite survey_list, survey_tree, survey_faults, survey_logs, queue_figures_list;
composite queues_recover, nodes_list, nodes_drain;
composite why_explain, watch_changes, upgrade_instances, tokens_manage, backup_store, move_tree;

#endif
