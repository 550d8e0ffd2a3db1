// Written by `backstory setup`, which replaces it, and removed by `backstory uninstall`.
// OpenCode has no command hooks, so this runs backstory's as the other clients do.
import { spawn } from "node:child_process"
import { readdirSync, statSync } from "node:fs"
import { homedir } from "node:os"
import { join, resolve } from "node:path"

const WIRING = {}
const REMEMBERED = 64 // sessions; version 2 runs as a service, for weeks

// Each release channel has its own database, and the one in use was written last.
function database() {
  const data = join(process.env.XDG_DATA_HOME || join(homedir(), ".local", "share"), "opencode")
  if (process.env.OPENCODE_DB) return resolve(data, process.env.OPENCODE_DB)
  const written = (name) => statSync(join(data, name)).mtimeMs
  const names = readdirSync(data).filter((name) => /^opencode.*\.db(-wal)?$/.test(name))
  const [latest = "opencode.db"] = names.sort((a, b) => written(b) - written(a))
  return join(data, latest.replace(/-wal$/, ""))
}

// Resolves to the context that the hook gives, if any. It never fails: OpenCode would show that.
function hook(event, session, fields) {
  if (!session || !(event in WIRING.timeouts)) return Promise.resolve("")
  return new Promise((done) => {
    const payload = JSON.stringify({
      hook_event_name: event,
      session_id: session.id,
      cwd: session.folder,
      transcript_path: join(database(), session.id),
      ...fields,
    })
    const [program, ...args] = WIRING.command
    const child = spawn(program, args, {
      stdio: ["pipe", "pipe", "ignore"],
      signal: AbortSignal.timeout(WIRING.timeouts[event] * 1000),
      windowsHide: true,
    })
    let output = ""
    child.stdout.setEncoding("utf8").on("data", (text) => (output += text))
    child.on("close", () => done(output)).on("error", () => done(""))
    child.stdin.on("error", () => {}).end(payload)
  })
    .then((output) => JSON.parse(output).hookSpecificOutput.additionalContext)
    .catch(() => "")
}

// A command or an edit, in Claude Code's words; nothing for any other tool.
function toolCall(tool, input) {
  if (tool === "bash" || tool === "shell")
    return { tool_name: "Bash", tool_input: { command: input?.command } }
  if (tool === "edit" || tool === "write")
    return { tool_name: "Edit", tool_input: { file_path: input?.filePath ?? input?.path } }
  if (tool === "apply_patch" || tool === "patch")
    return { tool_name: "apply_patch", tool_input: { command: input?.patchText } }
}

// What both versions of OpenCode share. `describe` gives OpenCode's record of a session.
function follow(describe) {
  const sessions = new Map() // by id, those that ran here; undefined for a subagent's
  const meet = (id) => {
    if (!sessions.has(id)) {
      const ours = (info) =>
        info.parentID
          ? undefined
          : { id, folder: info.directory ?? info.location.directory, reminders: [] }
      sessions.set(id, describe(id).then(ours).catch(() => void sessions.delete(id)))
    }
    const session = sessions.get(id)
    sessions.delete(id) // and set again, as the latest
    sessions.set(id, session)
    if (sessions.size > REMEMBERED) sessions.delete(sessions.keys().next().value)
    return session
  }
  return {
    // OpenCode keeps nothing that is added to a request, so each one gets the same again.
    async context(id) {
      const session = await meet(id)
      if (!session) return []
      session.brief ??= hook("SessionStart", session, { source: session.source ?? "startup" })
      return (await Promise.all([session.brief, ...session.reminders])).filter(Boolean)
    },
    async prompted(id, prompt) {
      const session = await meet(id)
      session?.reminders.push(hook("UserPromptSubmit", session, { prompt }))
    },
    // Resolves to what should follow the tool's output, if anything.
    async used(id, tool, input, output, exit_code) {
      const call = toolCall(tool, input)
      if (!call) return ""
      return hook("PostToolUse", await meet(id), { ...call, tool_response: { output, exit_code } })
    },
    async stopped(id) {
      await hook("Stop", await sessions.get(id))
    },
    async compacting(id) {
      const session = await meet(id)
      await hook("PreCompact", session)
      // Not once it has ended: word of that can come after the next request.
      if (session) Object.assign(session, { brief: undefined, reminders: [], source: "compact" })
    },
    async end() {
      await Promise.all([...sessions.values()].map(async (s) => hook("SessionEnd", await s)))
    },
  }
}

export default {
  id: "backstory",

  // OpenCode 1
  async server({ client }) {
    const sessions = follow(async (id) => (await client.session.get({ path: { id } })).data)
    return {
      async "experimental.chat.system.transform"({ sessionID }, { system }) {
        if (!sessionID) return
        // Added to the last part, as some models take only one system message.
        const context = await sessions.context(sessionID)
        if (context.length) system.push([...system.splice(-1), ...context].join("\n\n"))
      },
      async "chat.message"({ sessionID }, { parts }) {
        const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
        await sessions.prompted(sessionID, typed.map((part) => part.text).join("\n"))
      },
      async "tool.execute.after"({ sessionID, tool, args }, result) {
        const text = await sessions.used(sessionID, tool, args, result?.output, result?.metadata?.exit)
        if (text && result) result.output += `\n\n${text}`
      },
      "experimental.session.compacting": ({ sessionID }) => sessions.compacting(sessionID),
      async event({ event: { type, properties } }) {
        if (type === "session.idle") await sessions.stopped(properties.sessionID)
      },
      dispose: sessions.end,
    }
  },

  // OpenCode 2
  async setup({ session, tool, event }) {
    if (!session?.hook) return // late releases of version 1 call this too, with less
    const sessions = follow((sessionID) => session.get({ sessionID }))
    await session.hook("context", async ({ sessionID, system }) => {
      for (const text of await sessions.context(sessionID)) system.push({ type: "text", text })
    })
    await session.hook("prompt", ({ sessionID, prompt }) => sessions.prompted(sessionID, prompt.text))
    await session.hook("compaction", ({ sessionID }) => sessions.compacting(sessionID))
    await tool?.hook("execute.after", async (call) => {
      const { content, metadata } = call.result ?? {}
      if (!Array.isArray(content)) return
      const output = content.map((part) => part.text ?? "").join("\n")
      const text = await sessions.used(call.sessionID, call.tool, call.input, output, metadata?.exit)
      if (text) call.result = { ...call.result, content: [...content, { type: "text", text }] }
    })
    const ending = new AbortController()
    const listen = async () => {
      for await (const { type, data } of event.subscribe({ signal: ending.signal })) {
        if (/^session\.execution\.(succeeded|failed|interrupted)$/.test(type))
          await sessions.stopped(data.sessionID)
      }
    }
    listen().catch(() => {})
    return () => (ending.abort(), sessions.end())
  },
}
