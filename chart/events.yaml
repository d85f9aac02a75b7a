# What each event becomes under each deployer, in mode `hooks`. The templates read this table.
#
#   helm     The Helm hook, which Flux and helmfile run too. With none, the Job is an ordinary object of the release.
#   argocd   The Argo CD hook. With none, Argo CD never creates the Job.
#   weight   The hook's default weight, which is also its sync wave.
#   twin     The event whose Job also serves this one, when that Job does the same.
#   last     The release is being removed, so no later run would replace a Job that stayed.
pre-install:   {helm: pre-install,   argocd: PreSync,    weight: -10, twin: pre-upgrade}
pre-upgrade:   {helm: pre-upgrade,   argocd: PreSync,    weight: -10}
rollout:       {                     argocd: Sync}
post-install:  {helm: post-install,  argocd: PostSync,   weight: 10,  twin: post-upgrade}
post-upgrade:  {helm: post-upgrade,  argocd: PostSync,   weight: 10}
pre-rollback:  {helm: pre-rollback,                      weight: -10}
post-rollback: {helm: post-rollback,                     weight: 10}
pre-delete:    {helm: pre-delete,    argocd: PreDelete,  weight: -10, last: true}
post-delete:   {helm: post-delete,   argocd: PostDelete, weight: 10,  last: true}
# Helm has no hook for this. _watcher.tpl supplies one. With a frozen revision Helm does run Argo CD's Job, after all others.
failure:       {                     argocd: SyncFail,   weight: 1000000}
